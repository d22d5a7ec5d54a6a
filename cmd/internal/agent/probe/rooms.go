package probe

import (
	"context"
	"errors"
	"path"
	"strings"

	"a13n-sandbox/cmd/internal/agent"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
)

// A room is the sandbox of one probe, ready for its query.
type room struct {
	// made is closed once the other fields are valid.
	made chan struct{}
	err  error
	// remove is nil if there is no sandbox.
	remove func() error

	session             *client.Session
	at                  agent.Location
	command             agent.Command
	inWorkspace, inHome *fileWatch
}

// takeRoom returns one that has not been used, and begins the next, which is then made while the agent waits for its model.
// The caller discards the room, even if it has an err.
func (l *Live) takeRoom(ctx context.Context) (r *room) {
	l.mu.Lock()
	if len(l.spares) > 0 {
		r, l.spares = l.spares[0], l.spares[1:]
	} else {
		r = l.beginRoom(ctx)
	}
	l.mu.Unlock()
	if <-r.made; r.err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.spares = append(l.spares, l.beginRoom(ctx))
	}
	return r
}

func (l *Live) beginRoom(ctx context.Context) *room {
	r := &room{made: make(chan struct{})}
	go func() {
		defer close(r.made)
		r.err = l.furnish(ctx, r)
	}()
	return r
}

func (l *Live) furnish(ctx context.Context, r *room) error {
	connection, remove, err := l.manager.Once(ctx, l.Plan, sandbox.Use{Commands: true})
	if err != nil {
		return err
	}
	r.session, r.remove = connection.Session, remove
	if r.at, err = l.locate(ctx, r.session); err != nil {
		return err
	}
	if r.command, err = l.agent.PrepareProbe(ctx, r.session, r.at, l.options.Setup); err != nil {
		return err
	}
	if project := l.options.Project; project != nil {
		if err := project.send(ctx, r.session); err != nil {
			return err
		}
	}
	if r.inWorkspace, err = watchFiles(ctx, r.session, sandbox.Workspace, nil); err != nil {
		return err
	}
	r.inHome, err = watchFiles(ctx, r.session, r.at.Home, l.ownState())
	return err
}

// discard does not wait. Close does.
func (l *Live) discard(r *room) {
	l.removing.Go(func() {
		if <-r.made; r.remove == nil {
			return
		}
		err := r.remove()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.notRemoved = errors.Join(l.notRemoved, err)
	})
}

// Close returns once no sandbox is left. No Probe may be under way.
func (l *Live) Close() error {
	for _, r := range l.spares {
		l.discard(r)
	}
	l.removing.Wait()
	return l.notRemoved
}

// locate looks only in the first sandbox, since all start alike.
func (l *Live) locate(ctx context.Context, session *client.Session) (agent.Location, error) {
	l.locating.Lock()
	defer l.locating.Unlock()
	if l.location.Home == "" {
		found, err := l.agent.Locate(ctx, l.manager, l.Plan.Spec, session)
		if err != nil {
			return found, err
		}
		l.location = found
	}
	return l.location, nil
}

// ownState returns patterns for what the agent writes in its home by itself. The skills are not among it, though they may lie in it.
func (l *Live) ownState() (patterns []string) {
	for _, state := range l.agent.State {
		if name, inHome := strings.CutPrefix(path.Clean(state), "~"); inHome {
			patterns = append(patterns, name, name+"/**")
		}
	}
	skills := strings.TrimPrefix(path.Clean(l.agent.Clean.Skills), "~")
	for folder := skills; folder != "/"; folder = path.Dir(folder) {
		patterns = append(patterns, "!"+folder)
	}
	return append(patterns, "!"+skills+"/**")
}
