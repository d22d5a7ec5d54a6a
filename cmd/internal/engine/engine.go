// Package engine drives Docker or Podman through its command, so that the user's
// contexts, credentials and remote engines work as they do in a shell.
package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"a13n-sandbox/cmd/internal/child"
)

// InstallDevcontainer is how to get the CLI that makes a project's dev container on an engine.
const InstallDevcontainer = "install the devcontainer CLI: npm install -g @devcontainers/cli"

// stopPatience is how long a cancelled command may take to tell the engine so.
const stopPatience = 3 * time.Second

// An Engine is a container engine.
type Engine struct {
	// Program is the path of docker, podman or a command that takes their arguments.
	Program string

	info atomic.Pointer[Info]
}

// Find returns the engine that choice names or, if it is empty, Docker or else Podman.
func Find(choice string) (*Engine, error) {
	if choice != "" {
		program, err := exec.LookPath(choice)
		if err != nil {
			return nil, fmt.Errorf("the chosen container engine cannot be run: %w", err)
		}
		return &Engine{Program: program}, nil
	}
	for _, name := range []string{"docker", "podman"} {
		if program, err := exec.LookPath(name); err == nil {
			return &Engine{Program: program}, nil
		}
	}
	return nil, errors.New("this needs a container engine: install Docker or Podman, or name one in A13N_SANDBOX_ENGINE")
}

// Name is what the user calls the engine.
func (e *Engine) Name() string { return strings.TrimSuffix(filepath.Base(e.Program), ".exe") }

// Command prepares a command, which ctx ends and a terminal's Ctrl-C does not.
func (e *Engine) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, e.Program, args...)
	child.Shield(cmd)
	cmd.Cancel = func() error { return child.Terminate(cmd.Process) }
	cmd.WaitDelay = stopPatience
	return cmd
}

// Run returns a command's output, less the space around it.
func (e *Engine) Run(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	err := e.Pipe(ctx, nil, &out, args...)
	return strings.TrimSpace(out.String()), err
}

// Pipe runs a command between in and out, of which either may be nil. Its error holds what the engine said.
func (e *Engine) Pipe(ctx context.Context, in io.Reader, out io.Writer, args ...string) error {
	var said bytes.Buffer
	cmd := e.Command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, &said
	switch err := child.Run(cmd); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return fmt.Errorf("%s %s: %s", e.Name(), args[0], cmp.Or(strings.TrimSpace(said.String()), err.Error()))
	}
}

// IsPodman asks the program, since Podman is often installed as docker.
func (e *Engine) IsPodman(ctx context.Context) bool {
	help, _ := e.Run(ctx, "--help") // one that cannot say fails at its next command
	return strings.Contains(help, "Manage pods")
}

// ImageID returns "" if the engine answers, and lacks the image.
func (e *Engine) ImageID(ctx context.Context, image string) (string, error) {
	id, err := e.Run(ctx, "image", "inspect", "--format", "{{.Id}}", "--", image)
	if err == nil {
		return id, nil
	}
	// Engines share no status for a missing image: these are Docker's words and Podman's.
	if said := strings.ToLower(err.Error()); strings.Contains(said, "no such image") || strings.Contains(said, "image not known") {
		return "", nil
	}
	return "", err
}
