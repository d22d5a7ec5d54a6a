// Package sshserver serves one SSH connection from this program, and carries what it asks for to a sandbox over EIP.
// The sandbox needs no server, and no port is open anywhere.
package sshserver

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"a13n-sandbox/cmd/internal/ports"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	"a13n-sandbox/proto/wire"
)

// OwnUser is the login that stands for the sandbox's own account.
const OwnUser = "a13n"

// Options configure [Serve].
type Options struct {
	Sandbox *sandbox.Sandbox
	// AllowAgent lets the client forward its agent. Its own wish is not enough, since a setting for all hosts may say so.
	AllowAgent bool
	// Complain hears what the protocol has no way to tell the user.
	Complain func(error)
}

type server struct {
	Options
	client *ssh.ServerConn
	*sandbox.Connection
}

// Serve returns when the client has left or the sandbox has. The client is this program's parent, so neither proves who it is.
func Serve(ctx context.Context, in io.Reader, out io.Writer, options Options) error {
	_, key, _ := ed25519.GenerateKey(nil) // the system's source cannot fail
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		return err
	}
	config := &ssh.ServerConfig{NoClientAuth: true, ServerVersion: "SSH-2.0-a13n-sandbox"}
	config.AddHostKey(signer)
	peer, channels, requests, err := ssh.NewServerConn(connOf(in, out), config)
	if err != nil {
		return fmt.Errorf("no SSH client speaks on stdin: %w", err)
	}
	defer peer.Close()
	use := sandbox.Use{Commands: true}
	if peer.User() != OwnUser {
		use.User = peer.User()
	}
	connection, err := options.Sandbox.Connect(ctx, use)
	if err != nil {
		return err
	}
	defer connection.Close()
	s := &server{options, peer, connection}
	go s.refuse(requests)

	var serving sync.WaitGroup
	defer serving.Wait()
	defer peer.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		select {
		case opening, open := <-channels:
			if !open {
				return nil
			}
			serving.Go(func() { s.open(ctx, opening) })
		case <-connection.Lost:
			return errors.New("the sandbox has stopped")
		case <-ctx.Done():
			return nil
		}
	}
}

// connOf can be closed while a Read of in blocks.
func connOf(in io.Reader, out io.Writer) net.Conn {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, in) // either way the client has left
	}()
	return splitConn{near, out}
}

type splitConn struct {
	net.Conn
	out io.Writer
}

func (c splitConn) Write(p []byte) (int, error) { return c.out.Write(p) }

func (s *server) refuse(requests <-chan *ssh.Request) {
	for request := range requests {
		if request.Type == "tcpip-forward" {
			s.Complain(errors.New("-R would open this machine to the sandbox, and is refused: use ports --host-port"))
		}
		_ = request.Reply(false, nil) // the client may have left
	}
}

func (s *server) open(ctx context.Context, opening ssh.NewChannel) {
	switch opening.ChannelType() {
	case "session":
		if channel, requests, err := opening.Accept(); err == nil {
			(&session{server: s, channel: channel, variables: map[string]string{}}).serve(ctx, requests)
		}
	case "direct-tcpip":
		s.forward(ctx, opening)
	default:
		_ = opening.Reject(ssh.UnknownChannelType, "a sandbox offers commands, SFTP and forwards to TCP ports") // the client may have left
	}
}

// forward serves -L, -D and -W.
func (s *server) forward(ctx context.Context, opening ssh.NewChannel) {
	var wanted struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}
	if err := ssh.Unmarshal(opening.ExtraData(), &wanted); err != nil || wanted.Port != uint32(uint16(wanted.Port)) {
		_ = opening.Reject(ssh.ConnectionFailed, "that is no host and port")
		return
	}
	far, err := dial(ctx, s.Session, wanted.Host, uint16(wanted.Port))
	if err != nil {
		_ = opening.Reject(ssh.ConnectionFailed, wire.AsError(err).GetMessage())
		return
	}
	near, requests, err := opening.Accept()
	if err != nil {
		_ = far.Close()
		return
	}
	join(ctx, near, requests, far)
}

func dial(ctx context.Context, session *client.Session, host string, port uint16) (net.Conn, error) {
	if address, _ := netip.ParseAddr(host); strings.EqualFold(host, "localhost") || address == netip.IPv6Loopback() || host == "127.0.0.1" {
		return session.DialPort(ctx, port)
	}
	return session.DialHost(ctx, host, port)
}

// join also ends far once the client has closed the channel and all that it sent has been passed on.
func join(ctx context.Context, near ssh.Channel, requests <-chan *ssh.Request, far net.Conn) {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		ssh.DiscardRequests(requests)
	}()
	ports.Join(ctx, near, closingConn{far, closed})
}

// A closingConn closes itself when its input has ended and the channel has closed, though its server may never answer.
type closingConn struct {
	net.Conn
	closed <-chan struct{}
}

func (c closingConn) CloseWrite() error {
	go func() {
		<-c.closed
		_ = c.Close() // nobody is left to read from it
	}()
	return c.Conn.(interface{ CloseWrite() error }).CloseWrite()
}
