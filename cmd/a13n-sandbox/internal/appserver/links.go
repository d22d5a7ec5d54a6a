package appserver

import (
	"context"
	"fmt"
	"sync"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
)

// linkLife is how long a connection takes new calls. So one that nobody needs, or whose Session has ended, does not stay.
const linkLife = 20 * time.Second

// links keep a connection to each sandbox that the page is asking about, since to make one may start an engine's client.
type links struct {
	mu sync.Mutex
	// open is by the sandbox's ID.
	open map[string]*link
}

type link struct {
	*sandbox.Connection
	users sync.WaitGroup
}

// inside is a sandbox that runs, with a connection that others share.
type inside struct {
	box *sandbox.Sandbox
	*link
}

func (in inside) leave() { in.users.Done() }

// checkRunning keeps a page that is merely open from starting a sandbox that its user has stopped.
func checkRunning(box *sandbox.Sandbox) error {
	if box.Err == nil && box.State != sandbox.Running {
		return fmt.Errorf("the sandbox %q has stopped", box.Name)
	}
	return box.Err
}

// reach starts nothing. The caller leaves.
func (s *server) reach(ctx context.Context, box *sandbox.Sandbox) (inside, error) {
	if err := checkRunning(box); err != nil {
		return inside{}, err
	} else if l := s.links.use(box.ID); l != nil {
		return inside{box, l}, nil
	}
	connection, err := box.ConnectIfRunning(ctx)
	if err != nil {
		return inside{}, err
	}
	l, id := &link{Connection: connection}, box.ID
	s.links.add(id, l)
	s.working.Go(func() {
		select {
		case <-time.After(linkLife):
		case <-l.Lost:
		case <-s.life.Done():
		}
		s.links.drop(id)
		l.users.Wait()
		l.Close()
	})
	return inside{box, l}, nil
}

func (s *server) reachTarget(ctx context.Context, t target) (inside, error) {
	box, err := t.find(ctx, s.manager)
	if err != nil {
		return inside{}, err
	}
	return s.reach(ctx, box)
}

func (ls *links) use(id string) *link {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.open[id]
	if l != nil {
		l.users.Add(1)
	}
	return l
}

func (ls *links) add(id string, l *link) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.open == nil {
		ls.open = map[string]*link{}
	}
	l.users.Add(1)
	ls.open[id] = l
}

// drop makes the next call connect anew. It follows each change that replaces the sandbox's daemon.
func (ls *links) drop(id string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.open, id)
}
