package container

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"a13n-sandbox/cmd/internal/engine"
)

// relayPatience is how long a relay may take to notice that we have hung up.
const relayPatience = 2 * time.Second

// A relay is an engine's exec command, whose stdin and stdout lead to the daemon's socket.
type relay struct {
	conn net.Conn
	// unused holds conn until it is dialled. gRPC would dial again, but only a new look at the sandbox tells where.
	unused chan net.Conn
	kill   context.CancelFunc

	done chan struct{}
	// Both are valid after done.
	said   strings.Builder
	status int
}

func startRelay(e *engine.Engine, container string, command []string) (*relay, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	ctx, kill := context.WithCancel(context.Background())
	r := &relay{conn: ours, unused: make(chan net.Conn, 1), kill: kill, done: make(chan struct{})}
	// From the root, since a command may have removed the workspace.
	cmd := e.Command(ctx, append([]string{"exec", "--interactive", "--user=0:0", "--workdir=/", container}, command...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs, theirs, &r.said
	if err := cmd.Start(); err != nil {
		kill()
		return nil, errors.Join(err, ours.Close())
	}
	r.unused <- ours
	go func() {
		defer close(r.done)
		_ = cmd.Wait() // what it said tells more
		r.status = cmd.ProcessState.ExitCode()
	}()
	return r, nil
}

func (r *relay) dial(context.Context) (net.Conn, error) {
	select {
	case conn := <-r.unused:
		return conn, nil
	default:
		return nil, errors.New("the sandbox has stopped, or was replaced")
	}
}

// close returns once the command has ended.
func (r *relay) close() {
	defer r.kill()
	_ = r.conn.Close() // gRPC may have
	defer time.AfterFunc(relayPatience, r.kill).Stop()
	<-r.done
}

func socketPair() (ours net.Conn, theirs *os.File, err error) {
	// macOS cannot make a socket that is close-on-exec from the start.
	syscall.ForkLock.RLock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(ends[0])
		syscall.CloseOnExec(ends[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	near, theirs := os.NewFile(uintptr(ends[0]), "relay"), os.NewFile(uintptr(ends[1]), "relay")
	defer near.Close()
	if ours, err = net.FileConn(near); err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}
