package guest

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
)

// relayPatience is how long a relay may take to notice that we have hung up.
const relayPatience = 2 * time.Second

// exitNoFirewall is the status of `relay --firewall STAMP` if the sandbox's network has another stamp.
const exitNoFirewall = 3

// ErrNoFirewall is the answer of such a relay.
var ErrNoFirewall = errors.New("the rules of its network are not in place")

// Dial reaches the daemon of the sandbox with that ID. command returns one that runs `a13n-envd relay` there, and that its context ends.
// The error has the command's last words, if it said any. ctx bounds only the dialling.
func Dial(ctx context.Context, id string, command func(context.Context) *exec.Cmd) (*sandbox.Link, error) {
	r, err := StartRelay(command)
	if err != nil {
		return nil, err
	}
	return r.Link(ctx, id)
}

// Link greets the daemon at the other end, and takes r over.
func (r *Relay) Link(ctx context.Context, id string) (*sandbox.Link, error) {
	device, err := Greet(ctx, id, r.Conn)
	if err != nil {
		if status, said := r.Close(); status == exitNoFirewall {
			return nil, ErrNoFirewall
		} else if said = strings.TrimSpace(said); said != "" {
			return nil, errors.New(said)
		}
		return nil, err
	}
	return &sandbox.Link{Device: device, Lost: r.done, Close: func() {
		_ = device.Close() // nothing is in doubt: each call has had its own answer
		r.Close()
	}}, nil
}

// A Relay is a command whose stdin and stdout lead to the daemon's socket.
type Relay struct {
	Conn net.Conn
	kill context.CancelFunc

	done chan struct{}
	// Both are valid after done.
	said   strings.Builder
	status int
}

// StartRelay uses two pipes. With one socket, a command that makes its stdin non-blocking would do so to its stdout too.
func StartRelay(command func(context.Context) *exec.Cmd) (*Relay, error) {
	stdin, toRelay, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	fromRelay, stdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, toRelay.Close())
	}
	defer stdout.Close()
	ctx, kill := context.WithCancel(context.Background())
	r := &Relay{Conn: pipes{fromRelay, toRelay}, kill: kill, done: make(chan struct{})}
	cmd := command(ctx)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &r.said
	if err := cmd.Start(); err != nil {
		kill()
		return nil, errors.Join(err, r.Conn.Close())
	}
	go func() {
		defer close(r.done)
		_ = cmd.Wait() // what it said tells more
		r.status = cmd.ProcessState.ExitCode()
	}()
	return r, nil
}

// Greet reaches the daemon with that ID over conn alone. gRPC would dial again, but only a new look at the sandbox tells where.
func Greet(ctx context.Context, id string, conn net.Conn) (*client.Device, error) {
	var isUsed atomic.Bool
	return client.Dial(ctx, client.Endpoint{Dialer: func(context.Context) (net.Conn, error) {
		if isUsed.Swap(true) {
			return nil, errors.New("the sandbox has stopped, or was replaced")
		}
		return conn, nil
	}}, client.Options{ExpectedDeviceID: id})
}

// Close returns once the command has ended, with its exit code and its stderr.
func (r *Relay) Close() (status int, said string) {
	defer r.kill()
	_ = r.Conn.Close() // gRPC may have
	defer time.AfterFunc(relayPatience, r.kill).Stop()
	<-r.done
	return r.status, r.said.String()
}

// pipes are a [net.Conn].
type pipes struct{ in, out *os.File }

func (p pipes) Read(b []byte) (int, error)         { return p.in.Read(b) }
func (p pipes) Write(b []byte) (int, error)        { return p.out.Write(b) }
func (p pipes) Close() error                       { return errors.Join(p.out.Close(), p.in.Close()) }
func (p pipes) LocalAddr() net.Addr                { return &net.UnixAddr{Net: "pipe", Name: "relay"} }
func (p pipes) RemoteAddr() net.Addr               { return p.LocalAddr() }
func (p pipes) SetReadDeadline(t time.Time) error  { return p.in.SetReadDeadline(t) }
func (p pipes) SetWriteDeadline(t time.Time) error { return p.out.SetWriteDeadline(t) }
func (p pipes) SetDeadline(t time.Time) error {
	return errors.Join(p.SetReadDeadline(t), p.SetWriteDeadline(t))
}
