package envd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/child"
	"a13n-sandbox/proto/client"
	"a13n-sandbox/proto/wire"
)

// TokenVariable holds the token of a daemon that the user dials. No flag does: anyone can read a command line.
const TokenVariable = "A13N_SANDBOX_TOKEN"

// Newest asks a daemon for all that ours offers.
var Newest = client.Options{Version: wire.Newest.Version, Extensions: true}

// Start runs cmd, which speaks EIP on stdio. ctx bounds only its greeting.
func Start(ctx context.Context, cmd *exec.Cmd, options client.Options) (*client.Device, error) {
	// In our process group, Ctrl-C would end the daemon before the command could hear of it.
	child.Shield(cmd)
	// The token is another daemon's, and this one's commands would inherit it.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(entry string) bool { return strings.HasPrefix(entry, TokenVariable+"=") })
	return client.Start(ctx, cmd, options)
}

// LocalNeeds are what a command needs of a daemon on this machine. The user's own settings for it override all but Directory.
type LocalNeeds struct {
	// Directory is where Sessions start. Empty means the current one.
	Directory string
	// Timeout is the command's, or zero.
	Timeout time.Duration
	// Egress lets a Session have a network policy.
	Egress bool
}

// defaults returns a configuration file, which is the weakest of the daemon's sources.
func (n LocalNeeds) defaults() []byte {
	return fmt.Appendf(nil, `{"full_control":true,"egress":{"enabled":%t},"limits":{"max_operation_duration_ms":%d}}`,
		n.Egress, max(n.Timeout, DefaultDuration).Milliseconds())
}

// StartLocal starts a daemon on this machine, with no containment. remove disconnects, and waits for it to end.
func StartLocal(ctx context.Context, needs LocalNeeds, options client.Options) (_ *client.Device, remove func() error, _ error) {
	cmd, removeScratch, err := LocalCommand(needs)
	if err != nil {
		return nil, nil, err
	}
	device, err := Start(ctx, cmd, options)
	if err != nil {
		return nil, nil, errors.Join(err, removeScratch())
	}
	return device, func() error { return errors.Join(device.Close(), removeScratch()) }, nil
}

// LocalCommand returns the daemon of StartLocal. The caller calls removeScratch once that has ended.
func LocalCommand(needs LocalNeeds) (_ *exec.Cmd, removeScratch func() error, _ error) {
	daemon, err := Find()
	if err != nil {
		return nil, nil, err
	}
	workingDirectory, err := filepath.Abs(needs.Directory)
	if err != nil {
		return nil, nil, fmt.Errorf("find the working directory: %w", err)
	}
	temporary, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, nil, err
	}
	scratch, err := os.MkdirTemp(temporary, "a13n-sandbox-")
	if err != nil {
		return nil, nil, err
	}
	defaults := filepath.Join(scratch, "defaults.json")
	if err := os.WriteFile(defaults, needs.defaults(), 0o600); err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(scratch))
	}
	cmd := exec.Command(daemon, "--config", defaults)
	// The last value of a name wins, so the caller's own settings can restrict
	// the daemon, but cannot move it off stdio or onto lasting state.
	cmd.Env = append(os.Environ(), Settings{
		DeviceID: "local", Directory: workingDirectory, KeepsControl: true,
		StateDirectory: filepath.Join(scratch, "state"), RuntimeDirectory: filepath.Join(scratch, "run"),
	}.PlainVariables()...)
	return cmd, func() error { return os.RemoveAll(scratch) }, nil
}
