// Package gatewaymain is the process of one Session's egress gateway. It starts with the daemon's rights,
// gives them up on the daemon's first message, and only then gets the Session's secrets and reads its sockets.
package gatewaymain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"a13n-sandbox/egress/gateway"
	"a13n-sandbox/egress/gatewaypb"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/internal/confine"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/threads"
)

// Requested reports whether the daemon started this process, with these arguments, to be a gateway.
func Requested(args []string) bool { return len(args) == 1 && args[0] == link.GatewayArgument }

// Run serves the daemon until the link closes.
func Run() error {
	// net/http quotes stray bytes from servers there, which may have been sent a secret.
	log.SetOutput(io.Discard)
	// Standard input may be the copy of the program from which other gateways start too.
	if err := unix.Dup3(unix.Stdout, unix.Stdin, 0); err != nil {
		return os.NewSyscallError("dup3", err)
	}
	// The daemon is trusted, and has its own limits.
	l, err := link.New(os.NewFile(link.WorkerDescriptor, "link"), link.Limits{MessageBytes: math.MaxUint32, Calls: math.MaxInt})
	if err != nil {
		return fmt.Errorf("%s is for the daemon's own use: %w", link.GatewayArgument, err)
	}
	p := &process{link: l}
	h := link.Handlers{}
	link.Handle(h, p.confine)
	l.SetHandlers(h)
	err = l.Serve()
	if g := p.gateway.Load(); g != nil {
		g.Close()
	}
	return err
}

// A process has, at each stage, only the handlers of the daemon's next message.
type process struct {
	link    *link.Link
	gateway atomic.Pointer[gateway.Gateway] // nil until set up
}

func (p *process) confine(_ context.Context, request *gatewaypb.Confine) (*gatewaypb.Done, error) {
	// For ps, which would otherwise show "exe" or "0". A process that cannot be inspected may write only its threads' names.
	_ = os.WriteFile(fmt.Sprintf("/proc/self/task/%d/comm", os.Getpid()), []byte("envd-gateway"), 0)
	if err := confine.EnterGateway(request.GetAccount()); err != nil {
		return nil, fmt.Errorf("give up the daemon's rights: %w", err)
	}
	// Commands may use up a limit on processes that covers the whole sandbox.
	threads.Reserve(math.MaxInt, 8)
	h := link.Handlers{}
	link.Handle(h, p.setUp)
	p.link.SetHandlers(h)
	return new(gatewaypb.Done), nil
}

func (p *process) setUp(_ context.Context, setup *gatewaypb.Setup) (*gatewaypb.Done, error) {
	g, err := gateway.New(setup, &daemon{link: p.link, hearsSending: setup.GetReportsSending(), sending: make(chan struct{}, link.GatewaySendings)})
	if err != nil {
		return nil, err
	}
	p.gateway.Store(g)
	h := link.Handlers{}
	link.Handle(h, g.Ask)
	link.Handle(h, func(_ context.Context, policy *gatewaypb.Policy) (*gatewaypb.Done, error) {
		return new(gatewaypb.Done), g.Update(policy)
	})
	p.link.SetHandlers(h)
	var sockets [gateway.SocketCount]*os.File
	for i := range sockets {
		sockets[i] = os.NewFile(uintptr(link.WorkerDescriptor+1+i), "the Session's socket")
	}
	return new(gatewaypb.Done), g.Start(sockets)
}

// daemon is the far end of the link, as a gateway.Daemon.
type daemon struct {
	link         *link.Link
	hearsSending bool
	// sending has a place for each call of Sending that the daemon has.
	sending chan struct{}
}

func (d *daemon) Decided(decision *eipv1.EgressDecision) error {
	return d.link.Call(context.Background(), decision, new(gatewaypb.Done))
}

func (d *daemon) Ask(ctx context.Context, question *eipv1.HostQuestion, patience time.Duration) (by string, _ error) {
	var answer gatewaypb.Answer
	if err := d.link.Call(ctx, &gatewaypb.Question{Question: question, PatienceNs: int64(patience)}, &answer); err != nil {
		return "", err
	}
	if refusal := answer.GetRefusal(); refusal != "" {
		return answer.GetBy(), errors.New(refusal)
	}
	return answer.GetBy(), nil
}

func (d *daemon) Sending(ctx context.Context, host string) {
	if !d.hearsSending {
		return
	}
	select {
	case d.sending <- struct{}{}:
		_ = d.link.Call(ctx, &gatewaypb.Sending{Host: host}, new(gatewaypb.Done)) // a step that is missed leaves its changes to the next
		<-d.sending
	case <-ctx.Done():
	}
}

func (d *daemon) ResolverFiles(knownVersion uint64) (*gatewaypb.ResolverFiles, error) {
	files := new(gatewaypb.ResolverFiles)
	return files, d.link.Call(context.Background(), &gatewaypb.ReadResolverFiles{KnownVersion: knownVersion}, files)
}
