// Package watch reports the changes in a tree, from inotify.
//
// A move is reported as a removal and a creation. A new directory is followed by an event for each of its entries,
// but one that is moved away gets a single event. A name that is not UTF-8 cannot be sent, so it is reported as a
// change of its directory. A directory that the account cannot read is watched once it becomes readable.
package watch

import (
	"context"
	"io"
	"sync"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/worker/internal/fsmap"
)

// window is how long a change waits for others to merge with.
const window = 25 * time.Millisecond

// A Watch follows one tree, or one file.
type Watch struct {
	path   string
	kernel *inotify
	// changed has a token when there may be something to send.
	changed chan struct{}

	mu    sync.Mutex
	tree  *tree
	ended bool
	err   error // why it ended; nil when the root has gone
}

// Open starts a watch, which sees every change from now on. The caller must call Run or Close.
func Open(params *eipv1.WatchOpenParams) (*Watch, error) {
	kernel, err := newInotify()
	if err != nil {
		return nil, fsmap.Error("watch", params.GetPath(), err)
	}
	tree, err := newTree(kernel, params)
	if err != nil {
		kernel.close()
		return nil, fsmap.Error("watch", params.GetPath(), err)
	}
	return &Watch{path: params.GetPath(), kernel: kernel, tree: tree, changed: make(chan struct{}, 1)}, nil
}

// Close releases a Watch that is not run. It may be repeated.
func (w *Watch) Close() { w.kernel.close() }

// Run writes one WatchEvent a line until ctx ends or out fails, or else returns
// nil once it has reported that the root is gone. It closes w. It cannot
// interrupt a write that blocks: whoever ends ctx closes out too.
func (w *Watch) Run(ctx context.Context, out io.Writer) error {
	var reader sync.WaitGroup
	defer reader.Wait()
	defer w.Close()
	defer context.AfterFunc(ctx, w.Close)()
	reader.Go(w.follow)

	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.changed:
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(window):
		}
		events, ended, failure := w.take()
		if err := send(out, events); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		} else if ended {
			return fsmap.Error("watch", w.path, failure)
		}
	}
}

// follow reads inotify's queue as events arrive, however slow the stream's reader is.
func (w *Watch) follow() {
	for ended := false; !ended; {
		notices, err := w.kernel.read()
		w.mu.Lock()
		if err == nil {
			err = w.tree.apply(notices)
		}
		ended = err != nil || w.tree.gone
		w.ended, w.err = ended, err
		w.mu.Unlock()
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
}

func (w *Watch) take() (events []event, ended bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tree.pending.take(), w.ended || w.tree.fileIsGone(), w.err
}

func send(out io.Writer, events []event) error {
	const writeBytes = 32 << 10
	var lines []byte
	for i, e := range events {
		lines = wire.AppendJSON(lines, wire.Newest, &eipv1.WatchEvent{Change: e.change, Path: e.path, Directory: e.directory})
		if lines = append(lines, '\n'); len(lines) >= writeBytes || i == len(events)-1 {
			if _, err := out.Write(lines); err != nil {
				return err
			}
			lines = lines[:0]
		}
	}
	return nil
}
