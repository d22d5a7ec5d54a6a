package session

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/confine"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/link/linkpb"
)

// A companion is a Session of another account in the place of a primary Session. It has a worker and
// a ledger of its own, and the primary's namespaces, gateway and cgroups. It ends when the primary does.

// A place is what a companion's worker is started in, if its primary is confined.
type place struct {
	// jail is the primary's, less what its worker has made of the namespaces.
	jail    *linkpb.Jail
	handles confine.Handles
}

// holdPlace comes before any command has run, while the worker can still be believed.
// The daemon cannot open the handles itself: the worker forbids inspection.
func (w *worker) holdPlace(ctx context.Context, jail *linkpb.Jail) (err error) {
	w.place = &place{jail: jail}
	w.place.handles, err = confine.TakeHandles(jail, func(path string) (*os.File, error) {
		answer := &link.WithFile{Message: new(linkpb.Done)}
		if err := w.call(ctx, &linkpb.OpenHandle{Path: path}, answer); err != nil {
			return nil, err
		}
		return answer.File, nil
	})
	jail.Joined, jail.Network, jail.Mounts, jail.Private = true, linkpb.Network_NETWORK_INHERITED, nil, nil
	return err
}

func (p *place) close() {
	if p != nil {
		p.handles.Close()
	}
}

// startCompanion starts the worker of s in its primary's directory, with its secrets' placeholders.
func (s *Session) startCompanion(ctx context.Context, wanted workerSpec) (err error) {
	s.primary, s.network = wanted.Primary, wanted.Primary.network
	wanted.WorkingDirectory = s.primary.WorkingDirectory()
	if s.worker, err = s.supervisor.startWorker(ctx, wanted); err != nil || s.network == nil {
		return err
	}
	if err := s.network.admit(ctx, s.worker); err != nil {
		return errors.Join(err, s.worker.stop())
	}
	return nil
}

// addCompanion fails if s is closing, and would not close c.
func (s *Session) addCompanion(c *Session) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "the Session is closed")
	}
	if s.companions == nil {
		s.companions = map[*Session]struct{}{}
	}
	s.companions[c] = struct{}{}
	return nil
}

func (s *Session) removeCompanion(c *Session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.companions, c)
}

// closeCompanions comes once s is closing, and before its cgroups go.
func (s *Session) closeCompanions() error {
	s.mu.Lock()
	companions := slices.Collect(maps.Keys(s.companions))
	s.mu.Unlock()
	var closing sync.WaitGroup
	failures := make([]error, len(companions))
	for i, c := range companions {
		closing.Go(func() { failures[i] = c.Close() })
	}
	closing.Wait()
	return errors.Join(failures...)
}
