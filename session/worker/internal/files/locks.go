package files

import (
	"context"
	"path/filepath"
	"sync"
)

// entryKey identifies a directory entry, by whichever path it is reached.
type entryKey struct {
	device, directory uint64
	name              string
}

func keyOf(path string) entryKey {
	parent, err := stat(filepath.Dir(path))
	if err != nil {
		return entryKey{name: path} // the caller's own operation will fail with the same error
	}
	return entryKey{device: parent.Dev, directory: parent.Ino, name: filepath.Base(path)}
}

// entryLocks lets one call at a time change an entry, so that none undoes another.
type entryLocks struct {
	mu   sync.Mutex
	held map[entryKey]chan struct{} // closed on release
}

// lock locks all of paths at once, so callers need no lock order.
func (l *entryLocks) lock(ctx context.Context, paths ...string) (unlock func(), err error) {
	keys := make([]entryKey, len(paths))
	for i, path := range paths {
		keys[i] = keyOf(path)
	}
	released := make(chan struct{})
	for ctx.Err() == nil {
		holder := l.take(keys, released)
		if holder == nil {
			return func() { l.drop(keys, released) }, nil
		}
		select {
		case <-holder:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// take returns nil if it took keys, and otherwise what to wait for.
func (l *entryLocks) take(keys []entryKey, released chan struct{}) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range keys {
		if holder, ok := l.held[key]; ok {
			return holder
		}
	}
	if l.held == nil {
		l.held = make(map[entryKey]chan struct{})
	}
	for _, key := range keys {
		l.held[key] = released
	}
	return nil
}

func (l *entryLocks) drop(keys []entryKey, released chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range keys {
		delete(l.held, key)
	}
	close(released)
}
