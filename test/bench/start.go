package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"a13n-sandbox/proto/client"
)

func (b *bench) startCases() []benchCase {
	return []benchCase{
		{name: "Start to `initialize` answered", floorName: "An empty Go program", target: 3, prepare: b.startUp},
		{name: "`session.open` to first command done", floorName: "An empty Go program", target: 2.5, prepare: b.firstCommand},
		{name: "`a13n-sandbox do -- true`", floorName: "`bwrap --unshare-all`", target: 3, prepare: b.do},
	}
}

func (b *bench) emptyFloor() (trial, error) {
	program, err := b.emptyProgram()
	return timed(func() error { return exec.Command(program).Run() }), err
}

func (b *bench) startUp() (ours, floor trial, err error) {
	floor, err = b.emptyFloor()
	return func() (time.Duration, error) {
		cmd, start := b.daemon("start-up"), time.Now()
		device, err := client.Start(b.ctx, cmd, client.Options{})
		if err != nil {
			return 0, err
		}
		took := time.Since(start)
		return took, device.Close()
	}, floor, err
}

func (b *bench) firstCommand() (ours, floor trial, err error) {
	floor, err = b.emptyFloor()
	return func() (time.Duration, error) {
		start := time.Now()
		session, err := b.openAndRun(b.device)
		if err != nil {
			return 0, err
		}
		took := time.Since(start)
		return took, session.Close(b.ctx)
	}, floor, err
}

func (b *bench) openAndRun(device *client.Device) (*client.Session, error) {
	session, err := device.OpenSession(b.ctx, client.SessionOptions{})
	if err != nil {
		return nil, err
	}
	return session, b.runTrue(session)
}

// do runs the CLI that lies beside the daemon. Its floor has the same view: a read-only root, and its own /proc, /dev and /tmp.
func (b *bench) do() (ours, floor trial, err error) {
	cli, err := filepath.Abs(filepath.Join(filepath.Dir(b.envd), "a13n-sandbox"))
	if err != nil {
		return nil, nil, err
	}
	program := func(name string, args ...string) trial {
		return timed(func() error {
			cmd := exec.Command(name, args...)
			cmd.Dir, cmd.Env = "/usr", []string{"PATH=/usr/bin:/bin", "HOME=" + b.scratch}
			if output, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w: %q", name, err, output)
			}
			return nil
		})
	}
	floor = program("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "true")
	if _, err := floor(); err != nil {
		return nil, nil, unavailable(err.Error())
	}
	return program(cli, "do", "--", "true"), floor, nil
}
