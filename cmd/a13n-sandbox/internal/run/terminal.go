package run

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/term"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A terminal is this program's own, while a command's stands in for it.
type terminal struct {
	// taken ends at release.
	taken   context.Context
	end     context.CancelFunc
	restore func()
	resizes chan os.Signal
	passing sync.WaitGroup
}

// takeTerminal makes stdin raw, if it is a terminal, until release or the end of ctx.
func takeTerminal(ctx context.Context) (*terminal, error) {
	t := &terminal{restore: func() {}, resizes: make(chan os.Signal, 1)}
	if term.IsTerminal(syscall.Stdin) {
		before, err := term.MakeRaw(syscall.Stdin)
		if err != nil {
			return nil, fmt.Errorf("put the terminal into raw mode: %w", err)
		}
		t.restore = sync.OnceFunc(func() { _ = term.Restore(syscall.Stdin, before) }) // fails only once it has hung up
	}
	t.taken, t.end = context.WithCancel(ctx)
	// At once, since the user may not sit out the tidying up.
	context.AfterFunc(t.taken, t.restore)
	signal.Notify(t.resizes, syscall.SIGWINCH)
	return t, nil
}

func (t *terminal) passResizes(process *client.Process) {
	t.passing.Go(func() {
		for {
			select {
			case <-t.taken.Done():
				return
			case <-t.resizes:
				_ = process.Resize(t.taken, size()) // a lost connection shows in Wait
			}
		}
	})
}

func (t *terminal) release() {
	signal.Stop(t.resizes)
	t.end()
	t.restore()
	t.passing.Wait()
}

// size returns the size of the user's terminal, or without one the classic size.
func size() *eipv1.Terminal {
	for _, fd := range []int{syscall.Stdout, syscall.Stdin, syscall.Stderr} {
		if columns, rows, err := term.GetSize(fd); err == nil && columns > 0 && rows > 0 {
			return &eipv1.Terminal{Rows: uint32(rows), Columns: uint32(columns)}
		}
	}
	return &eipv1.Terminal{Rows: 24, Columns: 80}
}

func markGap(missing uint64) {
	fmt.Fprintf(os.Stderr, "\r\n[a13n-sandbox: %d bytes of output were skipped]\r\n", missing)
}
