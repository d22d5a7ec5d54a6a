package target

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"a13n-sandbox/proto/client"
)

const daemonName = "a13n-envd"

func connectLocal(ctx context.Context, settings []string, options client.Options) (*Target, error) {
	daemon, err := findDaemon()
	if err != nil {
		return nil, err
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
	cmd.Env = slices.Concat([]string{"A13N_ENVD_FULL_CONTROL=true"}, os.Environ(), settings, []string{
		"A13N_ENVD_TRANSPORT=stdio",
		"A13N_ENVD_DEVICE_ID=local",
		"A13N_ENVD_RUNTIME_DIR=" + filepath.Join(scratch, "run"),
		"A13N_ENVD_STATE_DIR=" + filepath.Join(scratch, "state"),
		"A13N_ENVD_DEFAULT_WORKING_DIRECTORY=" + workingDirectory,
	})
	device, err := start(ctx, cmd, options)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(scratch))
	}
	return &Target{Device: device, scratch: scratch}, nil
}

// findDaemon prefers the daemon that was built with this program.
func findDaemon() (string, error) {
	if self, err := os.Executable(); err == nil {
		if daemon, err := exec.LookPath(filepath.Join(filepath.Dir(self), daemonName)); err == nil {
			return daemon, nil
		}
	}
	daemon, err := exec.LookPath(daemonName)
	if err != nil {
		return "", fmt.Errorf("--local needs %s beside this program or on PATH: %w", daemonName, err)
	}
	return daemon, nil
}
