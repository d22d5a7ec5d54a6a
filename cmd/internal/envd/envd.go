// Package envd finds and asks this machine's a13n-envd.
package envd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"a13n-sandbox/proto/wire"
)

const name = "a13n-envd"

// LoopbackName is what a Session behind the gateway calls 127.0.0.1 of the daemon's machine.
const LoopbackName = "host.sandbox.internal"

// DefaultDuration is how long the daemon lets a command run, unless its settings say otherwise.
const DefaultDuration = 24 * time.Hour

// CheckTimeout refuses a timeout beyond a daemon's bound, which is zero if it is not known.
func CheckTimeout(timeout time.Duration, boundMs uint64) error {
	if boundMs == 0 || uint64(timeout.Milliseconds()) <= boundMs {
		return nil
	}
	return fmt.Errorf("a timeout of %s is more than the %s that the daemon's limits.max_operation_duration_ms allows",
		timeout, time.Duration(boundMs)*time.Millisecond)
}

// Find prefers the daemon that was built with this program.
func Find() (string, error) { return FindNamed(name) }

// FindNamed looks beside this program, and then on PATH.
func FindNamed(name string) (string, error) {
	if self, err := os.Executable(); err == nil {
		// macOS gives the link by which it was started.
		if resolved, err := filepath.EvalSymlinks(self); err == nil {
			self = resolved
		}
		beside := filepath.Join(filepath.Dir(self), name)
		if _, err := os.Stat(beside); err == nil && runtime.GOOS == "windows" { // where a program for Linux is no program
			return beside, nil
		} else if daemon, err := exec.LookPath(beside); err == nil {
			return daemon, nil
		}
	}
	daemon, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s must be beside this program or on PATH: %w", name, err)
	}
	return daemon, nil
}

// Environment returns, of this program's variables, only those named and those that steer the Go runtime.
func Environment(names ...string) []string {
	env := []string{} // nil would mean all
	for _, name := range append(names, "GOTRACEBACK", "GORACE", "GOCOVERDIR") {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// Ask runs one of the daemon's commands that print a report.
func Ask(ctx context.Context, command string, env []string, report proto.Message) error {
	daemon, err := Find()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, daemon, command)
	cmd.Env, cmd.WaitDelay = env, time.Second
	output, err := cmd.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok && len(failure.Stderr) > 0 {
		return errors.New(strings.TrimSpace(string(failure.Stderr)))
	}
	if err == nil {
		err = wire.UnmarshalJSON(output, wire.Newest, report)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", name, command, err)
	}
	return nil
}
