package mcpserver

import (
	"context"
	"sync"
)

// turns is a lock for each name, whose wait a context ends. The zero value is ready.
type turns struct {
	mu    sync.Mutex
	taken map[string]chan struct{}
}

func (t *turns) take(ctx context.Context, name string) (release func(), _ error) {
	for {
		released, mine := t.try(name)
		if mine {
			return func() {
				t.mu.Lock()
				defer t.mu.Unlock()
				delete(t.taken, name)
				close(released)
			}, nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (t *turns) try(name string) (released chan struct{}, mine bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if released, taken := t.taken[name]; taken {
		return released, false
	}
	if t.taken == nil {
		t.taken = map[string]chan struct{}{}
	}
	t.taken[name] = make(chan struct{})
	return t.taken[name], true
}
