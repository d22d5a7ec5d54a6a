package cli

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A relay passes this program's signals on to a command. The first goes as it
// is, the second kills, and the third stops waiting for the daemon to do either.
type relay struct {
	signals chan os.Signal
	// abandon ends the relay's context, with the exit code as its cause.
	abandon context.CancelCauseFunc
	running sync.WaitGroup

	// starting is set once the command may be running, and command gets it once it is known.
	starting atomic.Bool
	command  chan *client.Process
}

// newRelay catches signals until close. One that comes before start ends the returned context.
func newRelay(parent context.Context) (*relay, context.Context) {
	ctx, abandon := context.WithCancelCause(parent)
	r := &relay{signals: make(chan os.Signal, 3), abandon: abandon, command: make(chan *client.Process, 1)}
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		// Catching SIGHUP would undo nohup.
		if s != syscall.SIGHUP || !signal.Ignored(s) {
			signal.Notify(r.signals, s)
		}
	}
	// A closed stdout is then an error to tidy up after, not sudden death.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	r.running.Go(func() { r.run(ctx) })
	return r, ctx
}

// start starts the command that signals go to.
func (r *relay) start(ctx context.Context, session *client.Session, request *eipv1.CommandRequest, streams client.Streams) (*client.Process, error) {
	r.starting.Store(true)
	process, err := session.Start(ctx, request, streams)
	if err == nil {
		r.command <- process
	}
	return process, err
}

func (r *relay) close() {
	signal.Stop(r.signals)
	r.abandon(nil)
	r.running.Wait()
}

func (r *relay) run(ctx context.Context) {
	command := sync.OnceValue(func() *client.Process {
		select {
		case process := <-r.command:
			return process
		case <-ctx.Done():
			return nil
		}
	})
	for count := 1; ; count++ {
		var caught syscall.Signal
		select {
		case <-ctx.Done():
			return
		case s := <-r.signals:
			caught, _ = s.(syscall.Signal)
		}
		forward := eipv1.Signal_TERMINATE
		switch {
		case !r.starting.Load(), count > 2:
			r.abandon(killedBy(caught))
			// Should tidying up hang as well, the next signal ends this program.
			signal.Stop(r.signals)
			return
		case count == 2:
			forward = eipv1.Signal_KILL
		case caught == syscall.SIGINT:
			forward = eipv1.Signal_INTERRUPT
		}
		r.running.Go(func() {
			if process := command(); process != nil {
				// If that fails the command runs on, and the next signal goes further.
				_ = process.Signal(ctx, forward)
			}
		})
	}
}
