package target

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/proto/client"
)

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
		n.Egress, max(n.Timeout, envd.DefaultDuration).Milliseconds())
}

// Local starts a daemon on this machine, with no containment.
func Local(ctx context.Context, needs LocalNeeds) (*Target, error) {
	return greet(func(options client.Options) (*Target, error) { return connectLocal(ctx, needs, options) })
}

func connectLocal(ctx context.Context, needs LocalNeeds, options client.Options) (*Target, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("--local needs a13n-envd, which runs only on Linux: here, use a named sandbox (a13n-sandbox create)")
	}
	daemon, err := envd.Find()
	if err != nil {
		return nil, fmt.Errorf("--local: %w", err)
	}
	workingDirectory, err := filepath.Abs(needs.Directory)
	if err != nil {
		return nil, fmt.Errorf("find the working directory: %w", err)
	}
	temporary, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp(temporary, "a13n-sandbox-")
	if err != nil {
		return nil, err
	}
	defaults := filepath.Join(scratch, "defaults.json")
	if err := os.WriteFile(defaults, needs.defaults(), 0o600); err != nil {
		return nil, errors.Join(err, os.RemoveAll(scratch))
	}
	cmd := exec.Command(daemon, "--config", defaults)
	// The last value of a name wins, so the caller's own settings can restrict
	// the daemon, but cannot move it off stdio or onto lasting state.
	cmd.Env = slices.Concat(os.Environ(), []string{
		"A13N_ENVD_DEFAULT_WORKING_DIRECTORY=" + workingDirectory,
		"A13N_ENVD_TRANSPORT=stdio",
		"A13N_ENVD_DEVICE_ID=local",
		"A13N_ENVD_RUNTIME_DIR=" + filepath.Join(scratch, "run"),
		"A13N_ENVD_STATE_DIR=" + filepath.Join(scratch, "state"),
	})
	device, err := start(ctx, cmd, options)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(scratch))
	}
	return &Target{Device: device, scratch: scratch}, nil
}

// CheckTimeout refuses a timeout that the daemon's own bound on a command would cut short.
func (t *Target) CheckTimeout(timeout time.Duration) error {
	return envd.CheckTimeout(timeout, t.Descriptor().GetLimits().GetMaxOperationDurationMs())
}
