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

	"a13n-sandbox/cmd/a13n-sandbox/internal/envd"
	"a13n-sandbox/proto/client"
)

// Local starts a daemon on this machine, with no containment. settings are variables for it.
func Local(ctx context.Context, settings []string) (*Target, error) {
	return greet(func(options client.Options) (*Target, error) { return connectLocal(ctx, settings, options) })
}

func connectLocal(ctx context.Context, settings []string, options client.Options) (*Target, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("--local needs a13n-envd, which runs only on Linux: here, use a named sandbox (a13n-sandbox create)")
	}
	daemon, err := envd.Find()
	if err != nil {
		return nil, fmt.Errorf("--local: %w", err)
	}
	workingDirectory, err := os.Getwd()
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
	cmd := exec.Command(daemon)
	// The last value of a name wins, so the caller's own settings can restrict
	// the daemon, but cannot move it off stdio or onto lasting state.
	cmd.Env = slices.Concat([]string{"A13N_ENVD_FULL_CONTROL=true"}, os.Environ(), []string{"A13N_ENVD_DEFAULT_WORKING_DIRECTORY=" + workingDirectory}, settings, []string{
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
