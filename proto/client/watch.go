package client

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A Watcher reports the changes in a tree.
type Watcher struct {
	stream io.Closer
	lines  *bufio.Scanner
}

// Watch reports every change from its return on, until ctx ends or the Watcher is closed.
func (s *Session) Watch(ctx context.Context, params *eipv1.WatchOpenParams) (*Watcher, error) {
	opened, err := s.WatchOpen(ctx, params)
	if err != nil {
		return nil, err
	}
	stream := s.ReadStream(ctx, opened.GetStream())
	w := &Watcher{stream, bufio.NewScanner(stream)}
	w.lines.Buffer(nil, maxMessageBytes)
	return w, nil
}

// Next waits for a change. Its error is [io.EOF] once the watched path is gone.
// One goroutine at a time may call it.
func (w *Watcher) Next() (*eipv1.WatchEvent, error) {
	if !w.lines.Scan() {
		return nil, cmp.Or(w.lines.Err(), io.EOF)
	}
	event := new(eipv1.WatchEvent)
	if err := wire.UnmarshalJSON(w.lines.Bytes(), wire.Newest, event); err != nil {
		return nil, cmp.Or(w.lines.Err(), fmt.Errorf("the daemon sent a malformed event: %w", err))
	}
	return event, nil
}

// Close ends the watch, and with it a Next that is waiting.
func (w *Watcher) Close() error { return w.stream.Close() }
