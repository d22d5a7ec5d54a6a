package container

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

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/sandbox"
)

const traceFormat = 1

// A trace is what is known of a sandbox outside the engine, so that an error can tell what a prune has taken.
// A sandbox works without one, so a failure to read or write it is not reported.
type trace struct {
	Format  int          `json:"format"`
	Engine  string       `json:"engine"`
	ID      string       `json:"id"`
	Created time.Time    `json:"created"`
	Spec    sandbox.Spec `json:"spec"`
	// Checkpoints are the tags that the engine last had, and Lost those that it had before.
	Checkpoints []string `json:"checkpoints,omitempty"`
	Lost        []string `json:"lost,omitempty"`
}

// traceDirectory has a file for each sandbox of that name, since each engine may have one.
func traceDirectory(name string) (string, error) {
	state, err := hostpath.State()
	return filepath.Join(state, "sandboxes", sandbox.SafeName(name)), err
}

func (p *place) tracePath() (string, error) {
	directory, err := traceDirectory(p.Name)
	return filepath.Join(directory, sandbox.SafeName(p.ID)+".json"), err
}

func readTrace(path string) *trace {
	var t trace
	text, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(text, &t) != nil || t.Format != traceFormat || t.ID == "" || t.Spec.CheckWords() != nil {
		return nil
	}
	return &t
}

// readTrace returns nil if there is none.
func (p *place) readTrace() *trace {
	path, err := p.tracePath()
	if err != nil {
		return nil
	}
	return readTrace(path)
}

// missingFrom returns the tags that the sandbox has had, and that are not among present.
func (t *trace) missingFrom(present []string) []string {
	if t == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Concat(t.Lost, t.Checkpoints), func(tag string) bool { return slices.Contains(present, tag) })
}

// writeTrace takes all the checkpoints that the sandbox has now.
func (p *place) writeTrace(ctx context.Context, checkpoints []string) {
	path, err := p.tracePath()
	if err != nil {
		return
	}
	earlier := readTrace(path)
	next := trace{Format: traceFormat, ID: p.ID, Created: p.Created, Spec: p.Spec, Checkpoints: checkpoints, Lost: earlier.missingFrom(checkpoints)}
	if earlier != nil {
		next.Engine = earlier.Engine
	} else if info, err := p.driver.engine.Info(ctx); err == nil {
		next.Engine = info.Identity
	} else {
		return
	}
	writeJSON(path, next)
}

// writeJSON replaces a file in one step, or fails silently.
func writeJSON[T trace | intent](path string, value T) {
	_ = hostfile.MkdirAll(filepath.Dir(path))
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return
	}
	if errors.Join(json.NewEncoder(draft).Encode(value), draft.Close()) != nil || os.Rename(draft.Name(), path) != nil {
		_ = os.Remove(draft.Name())
	}
}

// hasTraces reports whether the user has a sandbox on any engine.
func hasTraces() bool {
	directory, err := traceDirectory("")
	entries, _ := os.ReadDir(filepath.Dir(directory))
	return err == nil && len(entries) > 0
}

func (p *place) removeTrace() {
	if path, err := p.tracePath(); err == nil {
		_ = os.Remove(path)
		_ = os.Remove(filepath.Dir(path)) // unless another engine has a sandbox of this name
	}
}

// findRemoved returns the sandbox of that name that this engine has lost without a Delete, or nil.
func (d *Driver) findRemoved(ctx context.Context, name string) (*place, error) {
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
		if info, err := d.engine.Info(ctx); err != nil {
			return nil, err
		} else if info.Identity != t.Engine {
			continue
		}
		p := &place{record: record{Name: name, ID: t.ID, State: sandbox.Removed, Created: t.Created, Spec: t.Spec}, driver: d}
		if p.isBeingDeleted() {
			continue
		}
		checkpoints, err := p.Checkpoints(ctx)
		p.Err = &removedError{name, d.engine.Name(), sandbox.Tags(checkpoints)}
		return p, err
	}
	return nil, nil
}

// A removedError is the Err of a sandbox whose container something else has removed.
type removedError struct {
	name, engine string
	// checkpoints are the tags that are left.
	checkpoints []string
}

func (e *removedError) Unwrap() error { return sandbox.ErrNotFound }

func (e *removedError) Error() string {
	text := fmt.Sprintf("%v named %q any more: its container was removed from outside, as `%s system prune` removes each one that has stopped", sandbox.ErrNotFound, e.name, e.engine)
	if len(e.checkpoints) == 0 {
		return text + ". No checkpoint of it is left"
	}
	return fmt.Sprintf("%s\nLeft are its checkpoints %s: `a13n-sandbox rollback` brings it back from one, and `a13n-sandbox delete` removes them", text, sandbox.QuoteTags(e.checkpoints))
}
