package run

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Signals pass this program's signals on to a command. The first goes as it
// is, the second kills, and the third stops waiting for the daemon to do either.
type Signals struct {
	caught chan os.Signal
	// abandon ends the context that came with them, with the exit code as its cause.
	abandon context.CancelCauseFunc
	running sync.WaitGroup

	// starting is set once the command may be running, and command gets it once it is known.
	starting atomic.Bool
	command  chan []*client.Process
	terminal atomic.Bool
	// lasting says that the commands outlive a hang-up.
	lasting atomic.Bool
}

// CatchSignals catches signals until Close. One that comes while no command has
// started ends the returned context, with an [*exit.Error] as its cause.
func CatchSignals(parent context.Context) (*Signals, context.Context) {
	ctx, abandon := context.WithCancelCause(parent)
	s := &Signals{caught: make(chan os.Signal, 3), abandon: abandon, command: make(chan []*client.Process, 1)}
	for _, name := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		// Catching SIGHUP would undo nohup.
		if name != syscall.SIGHUP || !signal.Ignored(name) {
			signal.Notify(s.caught, name)
		}
	}
	// A closed stdout is then an error to tidy up after, not sudden death.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	s.running.Go(func() { s.run(ctx) })
	return s, ctx
}

// start starts the command that signals go to.
func (s *Signals) start(begin func() (*client.Process, error)) (*client.Process, error) {
	s.starting.Store(true)
	process, err := begin()
	if err == nil {
		s.command <- []*client.Process{process}
	}
	return process, err
}

// hold keeps signals for commands that have started, until passTo names those. A hang-up instead ends the context, and leaves them running.
// It comes before their output is copied, since whoever reads that may signal at once.
func (s *Signals) hold() (passTo func(...*client.Process)) {
	s.lasting.Store(true)
	s.starting.Store(true)
	return func(processes ...*client.Process) { s.command <- processes }
}

// LeaveToTerminal makes any signal end the work, as it ends ssh: keys reach the command as bytes.
func (s *Signals) LeaveToTerminal() {
	s.terminal.Store(true)
	signal.Notify(s.caught, syscall.SIGQUIT) // or it would leave the terminal raw
}

// Close stops catching signals, and ends their context.
func (s *Signals) Close() {
	signal.Stop(s.caught)
	s.abandon(nil)
	s.running.Wait()
}

func (s *Signals) run(ctx context.Context) {
	command := sync.OnceValue(func() []*client.Process {
		select {
		case processes := <-s.command:
			return processes
		case <-ctx.Done():
			return nil
		}
	})
	for count := 1; ; count++ {
		var caught syscall.Signal
		select {
		case <-ctx.Done():
			return
		case received := <-s.caught:
			caught, _ = received.(syscall.Signal)
		}
		forward := eipv1.Signal_TERMINATE
		switch {
		case !s.starting.Load(), s.terminal.Load(), count > 2, caught == syscall.SIGHUP && s.lasting.Load():
			s.abandon(exit.KilledBy(caught))
			// Should tidying up hang as well, the next signal ends this program.
			signal.Stop(s.caught)
			return
		case count == 2:
			forward = eipv1.Signal_KILL
		case caught == syscall.SIGINT:
			forward = eipv1.Signal_INTERRUPT
		}
		s.running.Go(func() {
			for _, process := range command() {
				// If that fails the command runs on, and the next signal goes further.
				_ = process.Signal(ctx, forward)
			}
		})
	}
}
