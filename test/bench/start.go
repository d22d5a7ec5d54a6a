package main

import (
	"os/exec"
	"time"

	"a13n-sandbox/proto/client"
)

func (b *bench) startCases() []benchCase {
	return []benchCase{
		{name: "Start to `initialize` answered", floorName: "An empty Go program", target: 3, prepare: b.startUp},
		{name: "`session.open` to first command done", floorName: "An empty Go program", target: 4, prepare: b.firstCommand},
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
