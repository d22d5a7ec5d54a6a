package worker

import (
	"context"
	"os"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/link/linkpb"
)

// daemon is the far end of the link, as a process.Daemon.
type daemon struct{ link *link.Link }

func (d daemon) Call(ctx context.Context, params, result proto.Message) error {
	return d.link.Call(ctx, params, result)
}

func (d daemon) Lease(resource linkpb.Resource, need, slack uint64) uint64 {
	var leased linkpb.Leased
	if err := d.link.Call(context.Background(), &linkpb.Lease{Resource: resource, Need: need, Slack: slack}, &leased); err != nil {
		return 0
	}
	return leased.GetAmount()
}

func (d daemon) Return(resource linkpb.Resource, amount uint64) {
	d.link.Notify(&linkpb.Return{Resource: resource, Amount: amount})
}

func (d daemon) Signal(pidfd *os.File, signal unix.Signal) error {
	request := &link.WithFile{Message: &linkpb.SignalProcess{Signal: int32(signal)}, File: pidfd}
	return d.link.Call(context.Background(), request, new(linkpb.Done))
}

func (d daemon) Forget(operation string) {
	d.link.Notify(&linkpb.CommandForgotten{OperationId: operation})
}
