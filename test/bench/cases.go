package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	trueProgram = "/bin/true"
	inFlight    = 8
	// commandsEach is how many commands each of those in flight runs in one trial.
	commandsEach = 16
)

func (b *bench) cases() []benchCase {
	size := fmt.Sprintf("%d MiB", b.transferBytes>>20)
	batch := fmt.Sprintf("%d commands, %d in flight", inFlight*commandsEach, inFlight)
	return []benchCase{
		{name: "start to initialize answered", floorName: "an empty Go program", target: 3, prepare: b.startUp},
		{name: "session.open to first command", floorName: "an empty Go program", target: 4, prepare: b.firstCommand},
		{name: "shell.exec of " + trueProgram, floorName: "os/exec", target: 1.5, prepare: b.oneCommand},
		{name: batch, floorName: "os/exec", rate: true, target: 0.7, prepare: b.manyCommands},
		{name: "file.stat", floorName: "200 bytes over pipes", target: 7, prepare: b.stat},
		{name: "download " + size, floorName: "SHA-256", rate: true, target: 0.7, prepare: b.download},
		{name: "upload " + size, floorName: "SHA-256", rate: true, target: 0.7, prepare: b.upload},
		{name: "file.search, literal", floorName: "ripgrep", target: 1.5, prepare: b.search(eipv1.SearchMode_LITERAL, "ErrUnexpectedEOF")},
		{name: "file.search, regex", floorName: "ripgrep", target: 1.5, prepare: b.search(eipv1.SearchMode_REGEX, `func \w+Deadline\(`)},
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

	ours = timed(func() error {
		_, err := b.session.FileStat(b.ctx, &eipv1.FileStatParams{Path: trueProgram})
		return err
	})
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

// bulk returns the bytes to transfer, a path in memory for them, and the floor of hashing them.
func (b *bench) bulk() (data []byte, path string, floor trial, err error) {
	directory, err := b.directory(b.tmpfs)
	if err != nil {
		return nil, "", nil, err
	}
	data = make([]byte, b.transferBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data, filepath.Join(directory, "bulk"), timed(func() error {
		_, err := sha256.New().Write(data)
		return err
	}), nil
}

func (b *bench) download() (ours, floor trial, err error) {
	data, path, floor, err := b.bulk()
	if err != nil {
		return nil, nil, err
	}
	return timed(func() error {
		_, err := b.session.Download(b.ctx, io.Discard, &eipv1.FileOpenReaderParams{Path: path})
		return err
	}), floor, os.WriteFile(path, data, 0o644)
}

func (b *bench) upload() (ours, floor trial, err error) {
	data, path, floor, err := b.bulk()
	return func() (time.Duration, error) {
		start := time.Now()
		if _, err := b.session.Upload(b.ctx, bytes.NewReader(data), &eipv1.FileOpenWriterParams{Path: path, Mode: eipv1.WriteMode_CREATE}); err != nil {
			return 0, err
		}
		took := time.Since(start)
		return took, os.Remove(path)
	}, floor, err
}
