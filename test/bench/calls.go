package main

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	trueProgram = "/bin/true"
	inFlight    = 8
	// commandsEach is how many commands each of those in flight runs in one trial.
	commandsEach = 16
)

func (b *bench) callCases() []benchCase {
	batch := fmt.Sprintf("%d commands, %d in flight", inFlight*commandsEach, inFlight)
	return []benchCase{
		{name: "`shell.exec` of `" + trueProgram + "`", floorName: "`os/exec` of it", target: 1.4, prepare: b.oneCommand},
		{name: batch, floorName: "The same with `os/exec`", rate: true, target: 0.8, prepare: b.manyCommands},
		{name: "`file.stat`", floorName: "200 bytes there and back over pipes", target: 6, prepare: b.stat},
		{name: "Terminal echo", floorName: "The same on a bare PTY", target: 4, prepare: b.echo},
	}
}

func (b *bench) runTrue(session *client.Session) error {
	result, err := session.ShellExec(b.ctx, &eipv1.ShellExecParams{Request: client.Argv(trueProgram)})
	if status := result.GetStatus(); err == nil && (status.GetPhase() != eipv1.Phase_EXITED || status.GetExitCode() != 0) {
		return fmt.Errorf("%s failed: %v", trueProgram, status)
	}
	return err
}

func spawnTrue() error { return exec.Command(trueProgram).Run() }

func (b *bench) oneCommand() (ours, floor trial, err error) {
	return timed(func() error { return b.runTrue(b.session) }), timed(spawnTrue), nil
}

func (b *bench) manyCommands() (ours, floor trial, err error) {
	return inParallel(func() error { return b.runTrue(b.session) }), inParallel(spawnTrue), nil
}

func inParallel(command func() error) trial {
	return timed(func() error {
		var running sync.WaitGroup
		failures := make([]error, inFlight)
		for i := range failures {
			running.Go(func() {
				for n := 0; n < commandsEach && failures[i] == nil; n++ {
					failures[i] = command()
				}
			})
		}
		running.Wait()
		return errors.Join(failures...)
	})
}

func (b *bench) statTrue(session *client.Session) error {
	_, err := session.FileStat(b.ctx, &eipv1.FileStatParams{Path: trueProgram})
	return err
}

func (b *bench) stat() (ours, floor trial, err error) {
	echo := exec.Command("cat")
	there, err := echo.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	back, err := echo.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	if err := echo.Start(); err != nil {
		return nil, nil, err
	}
	b.cleanups = append(b.cleanups, echo.Wait, there.Close)

	ours = timed(func() error { return b.statTrue(b.session) })
	message := make([]byte, 200)
	floor = timed(func() error {
		_, err := there.Write(message)
		if err == nil {
			_, err = io.ReadFull(back, message)
		}
		return err
	})
	return ours, floor, nil
}
