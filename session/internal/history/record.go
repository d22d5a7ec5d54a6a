package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/freeze"
	"a13n-sandbox/proto/wire"
)

const (
	maxLabelBytes = 4096
	// maxHosts bounds the hosts that are kept with one step.
	maxHosts = 64
	maxPins  = 1024
)

// Record serves history.record.
func (h *History) Record(ctx context.Context, params *eipv1.HistoryRecordParams) (*eipv1.HistoryRecordResult, error) {
	if err := h.lockBegun(ctx); err != nil {
		return nil, err
	}
	defer h.unlock()
	name := params.GetPin()
	otherPins := slices.DeleteFunc(slices.Clone(h.pins), func(p pin) bool { return p.name == name })
	if name != "" && len(otherPins) >= maxPins {
		return nil, wire.Errorf(eipv1.ErrorType_QUOTA_EXCEEDED, "a history can have %d pins", maxPins)
	}
	wanted := caption{params.GetCause(), params.GetLabel(), params.GetBase()}
	// After a rollback, the step that catchUp made on resuming already has the rollback's changes, so that step gets the caption.
	takesOver := wanted.cause == eipv1.StepCause_ROLLBACK && h.found != 0 && h.found == h.current.number
	if takesOver {
		wanted.base = cmp.Or(wanted.base, h.current.base)
		if err := h.commit(&wanted); err != nil {
			return nil, err
		}
		h.found, wanted = 0, caption{cause: eipv1.StepCause_FOUND}
	}
	isRecorded, err := h.record(ctx, wanted)
	if err == nil && name != "" {
		pinned := h.position()
		pinned.pins = slices.Concat(otherPins, []pin{{name, h.current.number}})
		err = h.commit(pinned)
	}
	if err != nil {
		return nil, err
	}
	return &eipv1.HistoryRecordResult{Current: h.describe(h.current, h.options.Workspace), Recorded: isRecorded || takesOver}, nil
}

// EndStep makes a step of what has changed, if anything has and the history has begun. h may be nil, and label any text.
func (h *History) EndStep(ctx context.Context, cause eipv1.StepCause_Enum, label string) (isRecorded bool, _ error) {
	if h == nil || h.published.Load() == nil {
		return false, nil
	}
	if err := h.lockBegun(ctx); err != nil {
		return false, err
	}
	defer h.unlock()
	if label = validText(label); len(label) > maxLabelBytes {
		label = strings.ToValidUTF8(label[:maxLabelBytes], "")
	}
	return h.record(ctx, caption{cause: cause, label: label})
}

// TurnHosts returns the turn hosts given to history.start, which the caller must not change. It never waits. h may be nil.
func (h *History) TurnHosts() []string {
	if h == nil {
		return nil
	}
	if current := h.published.Load(); current != nil {
		return current.turnHosts
	}
	return nil
}

// NoteHost adds a host that was reached or denied to the next step. It does not wait for a step in progress. h may be nil.
func (h *History) NoteHost(name string, isAllowed bool) {
	if h != nil && h.published.Load() != nil {
		h.hostsMu.Lock()
		defer h.hostsMu.Unlock()
		h.hosts = addHosts(h.hosts, host{name, isAllowed})
	}
}

func (h *History) newHosts() []host {
	h.hostsMu.Lock()
	defer h.hostsMu.Unlock()
	return slices.Clone(h.hosts)
}

func addHosts(hosts []host, more ...host) []host {
	for _, one := range more {
		if len(hosts) < maxHosts && !slices.Contains(hosts, one) {
			hosts = append(hosts, one)
		}
	}
	return hosts
}

func (h *History) record(ctx context.Context, wanted caption) (isRecorded bool, _ error) {
	if _, err := h.refresh(ctx, h.budget); err != nil {
		return false, err
	}
	return h.conclude(wanted)
}

// refresh looks at what may have changed, and returns when the last change that it found was made.
func (h *History) refresh(ctx context.Context, largest int64) (time.Time, error) {
	latest, err := h.files.refresh(ctx, findWriters(freeze.Descendants(h.options.Workers())), largest)
	if h.pollIfUnwatched(); err != nil {
		return latest, wordFailure(fmt.Errorf("cannot record the files: %w", err))
	}
	return latest, nil
}

// conclude makes a step of the pending changes, if they or a new base call for one.
func (h *History) conclude(wanted caption) (isRecorded bool, _ error) {
	wanted.base = cmp.Or(wanted.base, h.current.base)
	hosts := h.newHosts()
	if wanted.base == h.current.base && !h.hasChanges() {
		if len(hosts) > len(h.traffic.hosts) {
			_ = h.commit(&traffic{hosts}) // on failure the hosts stay in memory, and the next call tries again
		}
		return false, nil
	}
	made := &step{
		number: h.next, first: h.next, parent: h.current.number, unixNano: time.Now().UnixNano(),
		caption: wanted, hosts: hosts, changes: h.files.pending.sorted(),
	}
	if err := h.commit(made); err != nil {
		return false, err
	}
	h.files.pending = changeSet{}
	h.spent += made.ownBytes()
	for _, c := range made.changes {
		h.spent += displaced(c)
	}
	h.hostsMu.Lock()
	defer h.hostsMu.Unlock()
	h.hosts = h.hosts[len(hosts):]
	return true, nil
}

func (h *History) hasChanges() bool {
	for _, c := range h.files.pending {
		if h.needsStep(c) {
			return true
		}
	}
	return false
}
