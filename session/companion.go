package session

import (
	"errors"
	"maps"
	"slices"
	"sync"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// companions are the Sessions that run as other accounts beside one primary Session.
// Each has its own worker and ledger, and shares the primary's namespaces, gateway and cgroups. They end when the primary does.
type companions struct {
	mu     sync.Mutex
	closed bool
	// closers has the function that closes each companion, keyed by its worker.
	closers map[*worker]func() error
}

// add registers a companion. It fails once close has begun, since closeSession would never be called.
func (c *companions) add(w *worker, closeSession func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "the Session is closed")
	}
	if c.closers == nil {
		c.closers = map[*worker]func() error{}
	}
	c.closers[w] = closeSession
	return nil
}

func (c *companions) remove(w *worker) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.closers, w)
}

func (c *companions) workerIDs() (pids []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for w := range c.closers {
		pids = append(pids, w.process.pid)
	}
	return pids
}

// close closes every companion. It must run before the primary's cgroups are removed.
func (c *companions) close() error {
	c.mu.Lock()
	c.closed = true
	closers := slices.Collect(maps.Values(c.closers))
	c.mu.Unlock()
	var closing sync.WaitGroup
	failures := make([]error, len(closers))
	for i, closeSession := range closers {
		closing.Go(func() { failures[i] = closeSession() })
	}
	closing.Wait()
	return errors.Join(failures...)
}
