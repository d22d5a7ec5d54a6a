package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/creack/pty"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// echoScript shows each key itself, as a shell's line editor does. It prints a dot once it is ready.
const echoScript = "stty raw -echo; printf .; exec cat"

func (b *bench) echo() (ours, floor trial, err error) {
	if ours, err = b.echoInSession(); err == nil {
		floor, err = b.echoOnBareTerminal()
	}
	return ours, floor, err
}

func (b *bench) echoInSession() (trial, error) {
	device, err := client.Start(b.ctx, b.daemon("terminal"), client.Options{Extensions: true})
	if err != nil {
		return nil, err
	}
	ctx, abandon := context.WithCancel(b.ctx)
	b.cleanups = append(b.cleanups, func() error {
		defer abandon()
		return device.Close()
	})
	session, err := device.OpenSession(ctx, client.SessionOptions{})
	if err != nil {
		return nil, err
	}
	request := client.Shell("default", echoScript)
	request.Terminal = &eipv1.Terminal{Rows: 24, Columns: 80}
	started, err := session.ProcessStart(ctx, &eipv1.ProcessStartParams{Request: request})
	if err != nil {
		return nil, err
	}
	keyboard, err := session.ProcessOpenInput(ctx, &eipv1.ProcessOpenInputParams{Handle: started.GetProcess().GetHandle()})
	if err != nil {
		return nil, err
	}
	screen, err := session.OutputFollow(ctx, &eipv1.OutputFollowParams{Reference: started.GetProcess().GetOutput().GetStdout().GetReference()})
	if err != nil {
		return nil, err
	}
	return keystroke(session.WriteStream(ctx, keyboard.GetStream()), session.ReadStream(ctx, screen.GetStream()))
}

func (b *bench) echoOnBareTerminal() (trial, error) {
	cmd := exec.Command("/bin/sh", "-c", echoScript)
	blocking, err := pty.Start(cmd)
	if err != nil {
		return nil, err
	}
	defer blocking.Close()
	b.cleanups = append(b.cleanups, func() error {
		defer cmd.Wait() //nolint:errcheck // it was killed
		return cmd.Process.Kill()
	})
	// On the runtime's poller, as the pipes of the other floors are.
	fd, err := syscall.Dup(int(blocking.Fd()))
	if err == nil {
		err = syscall.SetNonblock(fd, true)
	}
	if err != nil {
		return nil, err
	}
	master := os.NewFile(uintptr(fd), "terminal")
	b.cleanups = append(b.cleanups, master.Close)
	return keystroke(master, master)
}

// keystroke waits for echoScript to be ready, and returns the trial of one key.
func keystroke(keyboard io.Writer, screen io.Reader) (trial, error) {
	typed, shown := []byte{'a'}, make([]byte, 1)
	_, err := io.ReadFull(screen, shown)
	return timed(func() error {
		typed[0] = 'a' + (typed[0]+1)%26
		_, err := keyboard.Write(typed)
		if err == nil {
			_, err = io.ReadFull(screen, shown)
		}
		if err == nil && shown[0] != typed[0] {
			return fmt.Errorf("typed %q, and saw %q", typed, shown)
		}
		return err
	}), err
}
