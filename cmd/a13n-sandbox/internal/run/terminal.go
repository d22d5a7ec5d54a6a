package run

import (
	"context"
	"fmt"
	"os"
	"sync"

	"a13n-sandbox/cmd/a13n-sandbox/internal/tty"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A terminal is this program's own, while a command's stands in for it.
type terminal struct {
	// taken ends at release.
	taken       context.Context
	end         context.CancelFunc
	restore     func()
	resizes     <-chan os.Signal
	stopResizes func()
	passing     sync.WaitGroup
}

// takeTerminal makes stdin raw, if it is a terminal, until release or the end of ctx.
func takeTerminal(ctx context.Context) (*terminal, error) {
	t := &terminal{restore: func() {}}
	if tty.Is(os.Stdin) {
		var err error
		if t.restore, err = tty.Raw(); err != nil {
			return nil, err
		}
	}
	t.taken, t.end = context.WithCancel(ctx)
	// At once, since the user may not sit out the tidying up.
	context.AfterFunc(t.taken, t.restore)
	t.resizes, t.stopResizes = tty.Resizes()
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
	t.stopResizes()
	t.end()
	t.restore()
	t.passing.Wait()
}

// size returns the size of the user's terminal, or without one the classic size.
func size() *eipv1.Terminal {
	rows, columns := tty.Size()
	return &eipv1.Terminal{Rows: uint32(rows), Columns: uint32(columns)}
}

func markGap(missing uint64) {
	fmt.Fprintf(os.Stderr, "\r\n[a13n-sandbox: %d bytes of output were skipped]\r\n", missing)
}
