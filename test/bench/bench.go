package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"sync"

	"a13n-sandbox/proto/client"
)

// A bench holds what the cases share.
type bench struct {
	options
	ctx     context.Context
	scratch string
	env     []string
	// device and session serve every case that needs no daemon of its own.
	device  *client.Device
	session *client.Session

	emptyProgram func() (string, error)
	workshop     func() (*workshop, error)
	cleanups     []func() error
	// lastCleanup, unless nil, removes the workshop.
	lastCleanup func() error
}

func newBench(ctx context.Context, o options) (_ *bench, err error) {
	// An interrupt is noticed between trials, and calls are spared watching for it.
	b := &bench{options: o, ctx: context.WithoutCancel(ctx)}
	defer func() {
		if err != nil {
			err = errors.Join(err, b.close())
		}
	}()
	if b.scratch, err = b.directory(""); err != nil {
		return nil, err
	}
	b.emptyProgram = sync.OnceValues(b.buildEmptyProgram)
	b.workshop = sync.OnceValues(b.newWorkshop)
	b.env = []string{
		"PATH=/usr/bin:/bin",
		"A13N_ENVD_FULL_CONTROL=true",
		"A13N_ENVD_DEFAULT_WORKING_DIRECTORY=" + b.scratch,
		"A13N_ENVD_STATE_DIR=" + filepath.Join(b.scratch, "state"),
	}
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		if err != nil {
			return nil, err
		}
		b.env = append(b.env, "A13N_ENVD_EXECUTION_UID="+nobody.Uid, "A13N_ENVD_EXECUTION_GID="+nobody.Gid)
	}
	if b.device, err = client.Start(b.ctx, b.daemon("shared"), client.Options{}); err != nil {
		return nil, err
	}
	b.cleanups = append(b.cleanups, b.device.Close)
	b.session, err = b.device.OpenSession(b.ctx, client.SessionOptions{})
	return b, err
}

func (b *bench) close() error {
	err := b.cleanUpTo(0)
	if b.lastCleanup != nil {
		err = errors.Join(err, b.lastCleanup())
	}
	return err
}

// apart runs one row, and then the cleanups that it added, so that it leaves no load on the next.
func (b *bench) apart(row func() error) error {
	shared := len(b.cleanups)
	return errors.Join(row(), b.cleanUpTo(shared))
}

func (b *bench) cleanUpTo(kept int) (err error) {
	for _, cleanup := range slices.Backward(b.cleanups[kept:]) {
		err = errors.Join(err, cleanup())
	}
	b.cleanups = b.cleanups[:kept]
	return err
}

// directory makes a temporary directory that the execution account can write to.
func (b *bench) directory(parent string) (string, error) {
	directory, err := os.MkdirTemp(parent, "a13n-bench-")
	if err != nil {
		return "", err
	}
	b.cleanups = append(b.cleanups, func() error { return os.RemoveAll(directory) })
	if os.Geteuid() != 0 {
		return directory, nil
	}
	return directory, exec.Command("chown", "nobody", directory).Run()
}

// daemon returns the command for a daemon. Two that run at once need different names.
func (b *bench) daemon(name string) *exec.Cmd {
	cmd := exec.Command(b.envd)
	cmd.Env = append(slices.Clone(b.env), "A13N_ENVD_RUNTIME_DIR="+filepath.Join(b.scratch, name))
	return cmd
}

func (b *bench) buildEmptyProgram() (string, error) {
	program := filepath.Join(b.scratch, "empty")
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, "a13n-sandbox/test/bench/empty")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the empty program: %w\n%s", err, output)
	}
	return program, nil
}
