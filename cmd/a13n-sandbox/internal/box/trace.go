package box

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/hostpath"
)

const traceFormat = 1

// A trace is what is known of a sandbox outside the engine, so that an error can tell what a prune has taken.
// A sandbox works without one, so a failure to read or write it is not reported.
type trace struct {
	Format  int       `json:"format"`
	Engine  string    `json:"engine"`
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
	Spec    Spec      `json:"spec"`
	// Checkpoints are the tags that the engine last had, and Lost those that it had before.
	Checkpoints []string `json:"checkpoints,omitempty"`
	Lost        []string `json:"lost,omitempty"`
}

// traceDirectory has a file for each sandbox of that name, since each engine may have one.
func traceDirectory(name string) (string, error) {
	state, err := hostpath.State()
	return filepath.Join(state, "sandboxes", engineName(name)), err
}

func (s *Sandbox) tracePath() (string, error) {
	directory, err := traceDirectory(s.Name)
	return filepath.Join(directory, engineName(s.ID)+".json"), err
}

func readTrace(path string) *trace {
	var t trace
	text, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(text, &t) != nil || t.Format != traceFormat || t.ID == "" || t.Spec.checkWords() != nil {
		return nil
	}
	return &t
}

// readTrace returns nil if there is none.
func (s *Sandbox) readTrace() *trace {
	path, err := s.tracePath()
	if err != nil {
		return nil
	}
	return readTrace(path)
}

// missingFrom returns the tags that the sandbox has had, and that are not among present.
func (t *trace) missingFrom(present []Checkpoint) []string {
	if t == nil {
		return nil
	}
	tags := tagsOf(present)
	return slices.DeleteFunc(slices.Concat(t.Lost, t.Checkpoints), func(tag string) bool { return slices.Contains(tags, tag) })
}

// writeTrace takes all the checkpoints that the sandbox has now.
func (s *Sandbox) writeTrace(ctx context.Context, checkpoints []Checkpoint) {
	path, err := s.tracePath()
	if err != nil || !makeOwnDirectory(filepath.Dir(path)) {
		return
	}
	earlier := readTrace(path)
	next := trace{Format: traceFormat, ID: s.ID, Created: s.Created, Spec: s.Spec, Checkpoints: tagsOf(checkpoints), Lost: earlier.missingFrom(checkpoints)}
	if earlier != nil {
		next.Engine = earlier.Engine
	} else if info, err := s.manager.engine.Info(ctx); err == nil {
		next.Engine = info.Identity
	} else {
		return
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return
	}
	if errors.Join(json.NewEncoder(draft).Encode(next), draft.Close()) != nil || os.Rename(draft.Name(), path) != nil {
		_ = os.Remove(draft.Name())
	}
}

// makeOwnDirectory makes nothing in another account's home, as under sudo, which that account could then not write.
func makeOwnDirectory(path string) bool {
	for existing := path; ; existing = filepath.Dir(existing) {
		if owner, err := ownerOf(existing); err == nil {
			return (os.Geteuid() != 0 || owner.uid == 0) && os.MkdirAll(path, 0o700) == nil
		} else if !errors.Is(err, os.ErrNotExist) {
			return false
		}
	}
}

func (s *Sandbox) removeTrace() {
	if path, err := s.tracePath(); err == nil {
		_ = os.Remove(path)
		_ = os.Remove(filepath.Dir(path)) // unless another engine has a sandbox of this name
	}
}

// findRemoved returns the sandbox of that name that this engine has lost without a Delete, or nil.
func (m *Manager) findRemoved(ctx context.Context, name string) (*Sandbox, error) {
	directory, err := traceDirectory(name)
	if err != nil {
		return nil, nil
	}
	entries, _ := os.ReadDir(directory)
	for _, entry := range entries {
		t := readTrace(filepath.Join(directory, entry.Name()))
		if t == nil || !strings.HasSuffix(entry.Name(), ".json") {
			continue
		}
		if info, err := m.engine.Info(ctx); err != nil {
			return nil, err
		} else if info.Identity != t.Engine {
			continue
		}
		s := &Sandbox{Name: name, ID: t.ID, State: "removed", Created: t.Created, Spec: t.Spec, manager: m}
		checkpoints, err := s.Checkpoints(ctx)
		s.Err = &removedError{name, m.engine.Name(), tagsOf(checkpoints)}
		return s, err
	}
	return nil, nil
}

// A removedError is the Err of a sandbox whose container something else has removed.
type removedError struct {
	name, engine string
	// checkpoints are the tags that are left.
	checkpoints []string
}

func (e *removedError) Unwrap() error { return ErrNotFound }

func (e *removedError) Error() string {
	text := fmt.Sprintf("%v named %q any more: its container was removed from outside, as `%s system prune` removes each one that has stopped", ErrNotFound, e.name, e.engine)
	if len(e.checkpoints) == 0 {
		return text + ". No checkpoint of it is left"
	}
	return fmt.Sprintf("%s\nLeft are its checkpoints %s: `a13n-sandbox rollback` brings it back from one, and `a13n-sandbox delete` removes them", text, quoted(e.checkpoints))
}

// removed is nil for a sandbox that has a container.
func (s *Sandbox) removed() *removedError {
	removed, _ := errors.AsType[*removedError](s.Err)
	return removed
}
