package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"a13n-sandbox/proto/wire"
)

const (
	// maxMessageBytes is the most that any daemon sends by default.
	maxMessageBytes = 16 << 20
	// exitPatience covers the ten seconds that a daemon may take to close its Sessions.
	exitPatience = 12 * time.Second
)

// Start runs cmd, which speaks EIP on its stdin and stdout, and greets it. That
// may be a13n-envd itself, or something like "docker run -i" or ssh. ctx bounds
// only the greeting.
//
// Start takes over cmd.Stdin and cmd.Stdout, and waits for cmd. The daemon's
// log goes to cmd.Stderr if that is set; its last complaint is quoted in errors
// either way. [Device.Close] closes stdin, and sends SIGTERM and then SIGKILL
// if that does not end the command.
func Start(ctx context.Context, cmd *exec.Cmd, options Options) (*Device, error) {
	c, err := startChild(cmd)
	if err != nil {
		return nil, fmt.Errorf("start the daemon: %w", err)
	}
	return Connect(ctx, c, options)
}

// A child is the Conn to a command's stdin and stdout.
type child struct {
	*wire.Stream
	cmd           *exec.Cmd
	stdin, stdout *os.File
	stderr        stderrTail
	// spoke is set by the first message, which shows that the command is a daemon.
	spoke atomic.Bool

	exited chan struct{}
	// exitErr is set before exited is closed.
	exitErr error
}

func startChild(cmd *exec.Cmd) (*child, error) {
	if cmd.Stdin != nil || cmd.Stdout != nil {
		return nil, errors.New("the command's Stdin and Stdout must be nil: they carry EIP")
	}
	// Not cmd.StdoutPipe, which Wait closes while answers may still be in it.
	theirStdin, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirStdin.Close()
	stdout, theirStdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close())
	}
	defer theirStdout.Close()
	enlargePipe(stdin)
	enlargePipe(stdout)

	c := &child{cmd: cmd, stdin: stdin, stdout: stdout, exited: make(chan struct{})}
	c.Stream = wire.NewStream(stdout, stdin, wire.MessageLimits{ControlBytes: maxMessageBytes, DataBytes: maxMessageBytes})
	c.stderr.copyTo = cmd.Stderr
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirStdin, theirStdout, &c.stderr
	if cmd.WaitDelay == 0 {
		// Something that it started, such as ssh's control master, may hold stderr for good.
		cmd.WaitDelay = time.Second
	}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, stdin.Close(), stdout.Close())
	}
	go func() {
		defer close(c.exited)
		if err := cmd.Wait(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			c.exitErr = fmt.Errorf("%s ended with %w%s", c.name(), err, c.stderr.complaint())
		}
	}()
	return c, nil
}

func (c *child) name() string { return filepath.Base(c.cmd.Path) }

func (c *child) ReadMessage() (wire.MessageKind, *wire.Buffer, error) {
	kind, message, err := c.Stream.ReadMessage()
	if err == nil {
		c.spoke.Store(true)
		return kind, message, nil
	}
	_ = c.stdout.Close() // or the command could block on it
	switch hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); {
	case !hungUp:
		err = fmt.Errorf("%s does not speak EIP on its stdout: %w", c.name(), err)
	case !c.exitsWithin(grace):
		err = fmt.Errorf("%s closed its stdout%s", c.name(), c.stderr.complaint())
	case c.exitErr != nil:
		err = c.exitErr
	default:
		err = fmt.Errorf("%s exited%s", c.name(), c.stderr.complaint())
	}
	return 0, nil, departure{err}
}

func (c *child) Close() error {
	_ = c.stdin.Close()
	defer c.stdout.Close()
	// What never spoke has no Sessions to close, and may not be reading at all.
	if c.spoke.Load() && c.exitsWithin(exitPatience) {
		return c.exitErr
	}
	// Signalling fails when the command has already gone, and on Windows.
	if c.cmd.Process.Signal(syscall.SIGTERM) != nil || !c.exitsWithin(grace) {
		_ = c.cmd.Process.Kill()
		<-c.exited
	}
	return c.exitErr
}

func (c *child) exitsWithin(patience time.Duration) bool {
	select {
	case <-c.exited:
		return true
	case <-time.After(patience):
		return false
	}
}
