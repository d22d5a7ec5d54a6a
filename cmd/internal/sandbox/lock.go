package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"a13n-sandbox/cmd/internal/hostfile"
)

// lockPause is how often a lock is tried: a flock that waits could not be cancelled.
const lockPause = 10 * time.Millisecond

// locks has one for each name, which holds across processes and ends with its holder.
type locks struct{ directory string }

func (l locks) take(ctx context.Context, name string) (release func(), _ error) {
	for {
		if release, err := l.try(name); release != nil || err != nil {
			return release, err
		}
		if wait := ObserverOf(ctx).Wait; wait != nil {
			wait(name)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(lockPause):
		}
	}
}

// try returns nil for a lock that is taken.
func (l locks) try(name string) (release func(), _ error) {
	path := filepath.Join(l.directory, SafeName(name))
	for {
		file, err := hostfile.OpenLock(path)
		if err == nil {
			if err = hostfile.TryLock(file); err != nil {
				_ = file.Close()
			}
		}
		if errors.Is(err, hostfile.ErrLocked) {
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("lock the sandbox %q: %w", name, err)
		}
		// Its last holder removes the file, so the one that we have locked may have no name any more.
		held, heldErr := file.Stat()
		if named, err := os.Lstat(path); err == nil && heldErr == nil && os.SameFile(held, named) {
			return func() { _, _ = os.Remove(path), file.Close() }, nil
		}
		_ = file.Close()
	}
}

// Lock takes one of the sandbox's for a purpose of the caller's. It holds across processes, and keeps no change waiting.
func (s *Sandbox) Lock(ctx context.Context, purpose string) (release func(), _ error) {
	return s.manager.locks.take(ctx, purpose+":"+s.ID) // a sandbox's name has no colon
}
