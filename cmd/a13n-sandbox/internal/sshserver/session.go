package sshserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"strings"

	"golang.org/x/crypto/ssh"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/ports"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// maxAgentUses are open at once for each command.
const maxAgentUses = 8

// A session is one channel, which runs one shell, command or SFTP server.
type session struct {
	*server
	channel   ssh.Channel
	variables map[string]string
	terminal  *eipv1.Terminal
	process   *client.Process
	// done is nil until the work has begun.
	done chan struct{}
}

// A window ends the requests that give a terminal's size.
type window struct {
	Columns, Rows uint32
	Rest          []byte `ssh:"rest"`
}

// serve returns once the channel has closed. What still runs then is killed.
func (s *session) serve(ctx context.Context, requests <-chan *ssh.Request) {
	ctx, cancel := context.WithCancel(ctx)
	for request := range requests {
		work, granted := s.prepare(ctx, request)
		_ = request.Reply(granted, nil) // the client may have left
		if work != nil {
			s.done = make(chan struct{})
			go func() {
				defer close(s.done)
				s.finish(work())
			}()
		}
	}
	if cancel(); s.done != nil {
		<-s.done
	}
}

// prepare returns work for a request that begins some.
func (s *session) prepare(ctx context.Context, request *ssh.Request) (work func() error, granted bool) {
	var first struct {
		Text string
		Rest []byte `ssh:"rest"`
	}
	_ = ssh.Unmarshal(request.Payload, &first) // not every request has one
	switch kind := request.Type; {
	case kind == "window-change" && s.terminal != nil:
		s.terminal = sizeIn(request.Payload)
		return nil, s.process == nil || s.process.Resize(ctx, s.terminal) == nil
	case kind == "signal" && s.process != nil:
		signal, known := map[string]eipv1.Signal_Enum{"INT": eipv1.Signal_INTERRUPT, "TERM": eipv1.Signal_TERMINATE, "KILL": eipv1.Signal_KILL}[first.Text]
		return nil, known && s.process.Signal(ctx, signal) == nil
	case s.done != nil:
		return nil, false
	case kind == "pty-req":
		s.terminal, s.variables["TERM"] = sizeIn(first.Rest), first.Text
		return nil, true
	case kind == "env":
		return nil, s.setVariable(first.Text, first.Rest)
	case kind == "auth-agent-req@openssh.com":
		return nil, s.AllowAgent && s.forwardAgent(ctx) == nil
	case kind == "shell":
		return s.start(ctx, "ssh", run.PickShell+`exec "$SHELL" -l`), true
	case kind == "exec":
		return s.start(ctx, "ssh: "+first.Text, run.PickShell+`cd 2>/dev/null; exec "$SHELL" -c "$1"`, "sh", first.Text), true
	case kind == "subsystem" && first.Text == "sftp":
		return func() error {
			end := s.BeginStep(ctx, "sftp")
			return errors.Join(serveFiles(ctx, s.Session, s.channel), end())
		}, true
	default:
		return nil, false
	}
}

func sizeIn(payload []byte) *eipv1.Terminal {
	var size window
	_ = ssh.Unmarshal(payload, &size) // without one, the usual size holds
	return &eipv1.Terminal{Rows: min(cmp.Or(size.Rows, 24), math.MaxUint16), Columns: min(cmp.Or(size.Columns, 80), math.MaxUint16)}
}

// setVariable takes only those of language and colour. A SendEnv that was meant for other hosts may name secrets.
func (s *session) setVariable(name string, payload []byte) bool {
	var value struct{ Text string }
	if ssh.Unmarshal(payload, &value) != nil || name != "LANG" && name != "COLORTERM" && !strings.HasPrefix(name, "LC_") {
		return false
	}
	s.variables[name] = value.Text
	return true
}

// forwardAgent listens in the sandbox until ctx ends.
func (s *session) forwardAgent(ctx context.Context) error {
	path := "/tmp/ssh-agent-" + sandbox.RandomWord()
	listener, err := s.Session.Listen(ctx, &eipv1.PortListenParams{Path: path})
	if err != nil {
		s.Complain(fmt.Errorf("the agent is not forwarded: %w", err))
		return err
	}
	s.variables["SSH_AUTH_SOCK"] = path
	go ports.Accept(ctx, listener, maxAgentUses, func(far net.Conn) {
		if near, requests, err := s.client.OpenChannel("auth-agent@openssh.com", nil); err == nil {
			join(ctx, near, requests, far)
		} else {
			_ = far.Close() // as an agent that is gone would
		}
	})
	return nil
}

func (s *session) start(ctx context.Context, label string, script ...string) (wait func() error) {
	request := client.Argv("/bin/sh", append([]string{"-c"}, script...)...)
	request.Environment, request.Terminal, request.KeepBackground = &eipv1.CommandEnvironment{Set: s.variables}, s.terminal, true
	streams := client.Streams{Stdin: s.channel, Stdout: s.channel, Stderr: s.channel.Stderr()}
	if s.terminal != nil {
		streams.Gap = func(uint64) {}
	}
	endStep := s.BeginStep(ctx, label)
	process, err := s.Session.Start(ctx, request, streams)
	if err != nil {
		return func() error { return run.ExplainRefusal(ctx, s.Session, "/bin/sh", err) }
	}
	s.process = process
	return func() error {
		ended, err := process.Wait()
		if err := endStep(); err != nil {
			s.Complain(err)
		}
		if err != nil {
			return err
		}
		return run.ExitLike(ended)
	}
}

// finish tells the client how the work has ended. Its errors mean only that the client has left.
func (s *session) finish(ending error) {
	cause := ending
	if code, ok := errors.AsType[*exit.Error](ending); ok {
		cause = code.Cause
	}
	if cause != nil {
		_, _ = io.WriteString(s.channel.Stderr(), "a13n-sandbox: "+exit.Printable(cause.Error())+"\r\n")
	}
	_ = s.channel.CloseWrite()
	_, _ = s.channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{uint32(exit.CodeOf(ending))}))
	_ = s.channel.Close()
}
