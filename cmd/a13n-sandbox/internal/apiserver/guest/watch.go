package guest

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/connect"
	"a13n-sandbox/cmd/internal/quota"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	maxWatchers     = 32
	maxQueuedEvents = 10_000
	// settling is longer than the daemon holds an event back, so that a client which asks right after a change is told of it.
	settling = 60 * time.Millisecond
)

type watchRequest struct {
	Path      string `json:"path"`
	Recursive bool   `json:"recursive"`
}

type fileEvent struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

type watchEvent struct {
	Start      *connect.Empty `json:"start,omitzero"`
	Filesystem *fileEvent     `json:"filesystem,omitzero"`
	Keepalive  *connect.Empty `json:"keepalive,omitzero"`
}

// A watch reports the changes below a directory.
type watch struct {
	*client.Watcher
	directory string
}

func (c *call) openWatch(ctx context.Context, asked *watchRequest) (w watch, err error) {
	if w.directory, err = c.resolveTarget(asked.Path); err != nil {
		return w, err
	}
	if there, err := c.describe(w.directory); err != nil {
		return w, err
	} else if !isDirectory(there) {
		return w, connect.Errorf(connect.InvalidArgument, "%q is no directory", w.directory)
	}
	err = c.orAsRoot(func(session *client.Session) (_ []string, err error) {
		w.Watcher, err = session.Watch(ctx, &eipv1.WatchOpenParams{Path: w.directory, Recursive: &asked.Recursive})
		return nil, err
	})
	return w, err
}

// report goes on until the directory is gone, and then closes w.
func (w watch) report(tell func(fileEvent) error) error {
	defer w.Close()
	for {
		change, err := w.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var kinds []string
		switch change.GetChange() {
		case eipv1.Change_CREATED:
			// A file arrives with its content, and clients wait for the write.
			if kinds = []string{"CREATE"}; !change.GetDirectory() {
				kinds = append(kinds, "WRITE")
			}
		case eipv1.Change_MODIFIED:
			kinds = []string{"WRITE"}
		case eipv1.Change_REMOVED:
			kinds = []string{"REMOVE"}
		default:
			return errOverflow()
		}
		name := strings.Clone(strings.TrimPrefix(strings.TrimPrefix(change.GetPath(), w.directory), "/"))
		for _, kind := range kinds {
			if err := tell(fileEvent{name, "EVENT_TYPE_" + kind}); err != nil {
				return err
			}
		}
	}
}

func errOverflow() error {
	return connect.Errorf(connect.ResourceExhausted, "changes came faster than they were taken, and some were lost: list the directory, and watch it again")
}

func (c *call) watch(asked *watchRequest, stream *connect.Stream[watchEvent]) error {
	c.finishReading()
	w, err := c.openWatch(c.ctx(), asked)
	if err != nil {
		return err
	}
	_ = stream.Send(watchEvent{Start: new(connect.Empty)}) // the watch ends if the client has gone
	defer stream.KeepAlive(c.r, watchEvent{Keepalive: new(connect.Empty)})()
	return w.report(func(e fileEvent) error { return stream.Send(watchEvent{Filesystem: &e}) })
}

// A watcher queues the events of a watch, for a client that polls.
type watcher struct {
	stop context.CancelFunc
	// memory has the events. They are dropped once the watcher has been stopped.
	memory *quota.Claim

	mu     sync.Mutex
	events []fileEvent
	err    error
}

func (w *watcher) add(e fileEvent) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	const eventBytes = 128
	if len(w.events) == maxQueuedEvents || w.memory.Take(eventBytes+2*len(e.Name)) != nil {
		return errOverflow()
	}
	w.events = append(w.events, e)
	return nil
}

type watcherID struct {
	ID string `json:"watcherId"`
}

func (c *call) createWatcher(asked *watchRequest) (watcherID, error) {
	ctx, stop := context.WithCancel(c.link.Context)
	opened, err := c.openWatch(ctx, asked)
	id, w := "w"+strings.ToLower(rand.Text()), &watcher{stop: stop, memory: c.memory.Another()}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && len(c.watchers) == maxWatchers {
		err = errors.Join(connect.Errorf(connect.ResourceExhausted, "the sandbox has %d watchers: stop one", maxWatchers), opened.Close())
	}
	if err != nil {
		stop()
		return watcherID{}, err
	}
	c.watchers[id] = w
	go func() {
		err := opened.report(w.add)
		w.mu.Lock()
		w.err = err
		w.mu.Unlock()
		context.AfterFunc(ctx, w.memory.Release)
	}()
	return watcherID{id}, nil
}

func (c *call) watcher(id string, forget bool) (*watcher, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.watchers[id]
	if w == nil {
		return nil, connect.Errorf(connect.NotFound, "watcher with id %.64q not found", id)
	} else if forget {
		delete(c.watchers, id)
	}
	return w, nil
}

type eventList struct {
	Events []fileEvent `json:"events"`
}

func (c *call) drainWatcher(asked *watcherID) (list eventList, _ error) {
	w, err := c.watcher(asked.ID, false)
	if err != nil {
		return list, err
	}
	time.Sleep(settling)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.memory.HandTo(c.memory)
	if list.Events, w.events = w.events, nil; list.Events != nil {
		return list, nil
	}
	return list, w.err
}

func (c *call) removeWatcher(asked *watcherID) (none connect.Empty, _ error) {
	w, err := c.watcher(asked.ID, true)
	if err == nil {
		w.stop()
	}
	return none, err
}
