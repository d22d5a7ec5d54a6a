package apple

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"a13n-sandbox/cmd/internal/engine"
	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	programName = "container"

	install      = "on a Mac with Apple silicon and macOS 26, install it from https://github.com/apple/container/releases"
	startService = "run `container system start --enable-kernel-install`, as is needed after each reboot"
	newerKernel  = "An upgrade of container keeps the old kernel, which may lack nftables: install the newest with " +
		"`container system kernel set --recommended`, or use --network none or open"
)

// errServiceDown is no [sandbox.UnavailableError], which a lookup would take for the lack of a sandbox.
var errServiceDown = errors.New("the service of Apple's container is not running: " + startService)

// A program is Apple's `container`. Its own failures exit with 1, as a command's may, so only their words tell them apart.
type program struct{ *engine.Engine }

func findProgram() (program, error) {
	path, err := exec.LookPath(programName)
	if err != nil {
		return program{}, errors.New("the program container, which is Apple's, is not on PATH")
	}
	return program{&engine.Engine{Program: path}}, nil
}

func (p program) run(ctx context.Context, args ...string) (string, error) {
	printed, err := p.Run(ctx, args...)
	return printed, explain(err)
}

func explain(err error) error {
	if err != nil && strings.Contains(err.Error(), "XPC connection error") {
		return errServiceDown
	}
	return err
}

// version fails unless the service runs.
func (p program) version(ctx context.Context) (string, error) {
	printed, err := p.run(ctx, "system", "status", "--format", "json")
	switch status, unreadable := parseStatus(printed); {
	case status == "not running" || status == "unregistered" || errors.Is(err, errServiceDown):
		return "", &sandbox.UnavailableError{Cause: errServiceDown, Remedy: startService}
	case err != nil:
		return "", err
	case unreadable != nil:
		return "", unreadable
	case status != "running":
		return "", fmt.Errorf("the service of Apple's container has the status %.40q", status)
	}
	if printed, err = p.run(ctx, "system", "version", "--format", "json"); err != nil {
		return "", err
	}
	return parseVersion(printed)
}

// list returns all containers by name, ours and others.
func (p program) list(ctx context.Context) (map[string]container, error) {
	printed, err := p.run(ctx, "list", "--all", "--format", "json")
	if err != nil {
		return nil, err
	}
	return parseList(printed)
}

// describe returns the zero container if there is none.
func (p program) describe(ctx context.Context, name string) (container, error) {
	all, err := p.list(ctx)
	return all[name], err
}

// stop does nothing to one that has stopped or gone.
func (p program) stop(ctx context.Context, name string) error {
	if c, err := p.describe(ctx, name); err != nil || c.state == absent || c.state == sandbox.Stopped {
		return err
	}
	_, err := p.run(ctx, "stop", name)
	return err
}

// remove succeeds if there is none.
func (p program) remove(ctx context.Context, name string) error {
	_, err := p.run(ctx, "delete", "-f", name)
	if err != nil {
		if c, listErr := p.describe(ctx, name); listErr == nil && c.state == absent {
			return nil
		}
	}
	return err
}

func (p program) hasImage(ctx context.Context, name string) (bool, error) {
	_, err := p.run(ctx, "image", "inspect", name)
	if errors.Is(err, errServiceDown) || ctx.Err() != nil {
		return false, err
	}
	return err == nil, nil
}

// removeImage succeeds if there is none.
func (p program) removeImage(ctx context.Context, name string) error {
	if has, err := p.hasImage(ctx, name); !has {
		return err
	}
	_, err := p.run(ctx, "image", "delete", name)
	return err
}
