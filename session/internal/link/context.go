package link

import (
	"context"
	"sync"
	"time"
)

func callContext(timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	if timeout == 0 {
		return ctx, cancel
	}
	return &lazyDeadline{parent: ctx, deadline: time.Now().Add(timeout)}, cancel
}

// A lazyDeadline is context.WithDeadline, but has no timer until somebody waits
// for it. Most calls never do, and a new timer wakes a thread.
type lazyDeadline struct {
	parent   context.Context
	deadline time.Time

	arming sync.Once
	timed  context.Context
	disarm context.CancelFunc // never called: cancelling parent also stops the timer
}

func (c *lazyDeadline) armed() context.Context {
	c.arming.Do(func() { c.timed, c.disarm = context.WithDeadline(c.parent, c.deadline) })
	return c.timed
}

func (c *lazyDeadline) Deadline() (time.Time, bool) { return c.deadline, true }
func (c *lazyDeadline) Done() <-chan struct{}       { return c.armed().Done() }
func (c *lazyDeadline) Value(key any) any           { return c.armed().Value(key) }

func (c *lazyDeadline) Err() error {
	if c.parent.Err() == nil && time.Until(c.deadline) > 0 {
		return nil
	}
	return c.armed().Err()
}
