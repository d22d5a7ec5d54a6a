// Package filter tells how long to wait for the processes that a command has left behind.
//
// A filter reads a pipe that the command wrote to, as tee does in `exec > >(tee log)`. No shell waits
// for one, yet its output is the command's. A server that the command left must not be waited for.
// The rules count processor time and time asleep, so a busy machine does not change their outcome.
package filter

import (
	"slices"
	"time"

	"a13n-sandbox/session/internal/proctree"
)

const (
	// startPatience is the processor time in which a new process can be expected to have set up its stdin.
	startPatience = 50 * time.Millisecond
	// idlePatience is how long draining filters may sleep without reading. It is bounded because a server can look like such a filter.
	idlePatience = 10 * time.Second
	// catchUpPatience is the processor time and the time asleep that other filters get to read what is waiting.
	catchUpPatience = 2 * time.Second
	// catchUpBytes is more output than can have been in the pipes of those filters when the command ended.
	catchUpBytes = 4 << 20
)

// A Command describes a command whose first process has ended.
type Command struct {
	// Members selects the processes that the command has left.
	Members proctree.Selector
	// Stdin and Outputs are the files that it started with.
	Stdin   File
	Outputs []File
	// Output returns how much it has written, and whether its reader is holding more back.
	Output func() (produced uint64, heldBack bool)
}

// A Need is what the processes that a command has left are still doing.
type Need int

const (
	// Nothing means that no more of the command's output is to be expected.
	Nothing Need = iota
	// Starting means that some process runs, and could yet turn out to be a filter.
	Starting
	// Filtering means that a filter has work left.
	Filtering
)

// A Watch looks at the same processes again and again.
type Watch struct {
	command  Command
	produced uint64 // when the Watch began
	last     map[int]*process

	starting, idle, catchingUp time.Duration
	quietLooks                 int
	// inputsCut is set once the filters' writers have been killed.
	inputsCut bool
}

// NewWatch returns a Watch that has not looked yet.
func NewWatch(command Command) *Watch {
	produced, _ := command.Output()
	return &Watch{command: command, produced: produced}
}

// Look reads /proc. pause is how long the caller has slept since the last Look.
func (w *Watch) Look(pause time.Duration) Need {
	table, err := proctree.Scan()
	if err != nil {
		return Nothing
	}
	all := inspectAll(w.command.Members(table), w.command.Stdin)
	defer func() { w.last = all }()
	filters := selectFilters(all)
	draining := selectDraining(all, filters)
	if w.inputsCut || !slices.ContainsFunc(draining, func(p *process) bool { return p.writesAny(w.command.Outputs) }) {
		draining = nil
	}
	produced, heldBack := w.command.Output()
	everyone, drainers, others := w.activityOf(valuesOf(all)), w.activityOf(draining), w.activityOf(filters)

	w.starting += everyone.used
	if drainers.read {
		w.idle = 0
	} else if !drainers.running && !heldBack {
		w.idle += pause
	}
	behind := others.running || others.unread || others.read || len(filters) > 0 && heldBack
	if behind && len(draining) == 0 {
		if w.catchingUp += others.used; !others.running && !heldBack {
			w.catchingUp += pause
		}
	}

	need := Nothing
	switch {
	case len(draining) > 0 && w.idle < idlePatience,
		len(draining) == 0 && behind && w.catchingUp < catchUpPatience && produced-w.produced < catchUpBytes:
		need = Filtering
	case everyone.running && w.starting < startPatience:
		need = Starting
	}
	if need != Nothing {
		w.quietLooks = 0
	} else if w.quietLooks++; w.quietLooks < 2 {
		return Starting // a scan misses the child of a process that forks and exits meanwhile
	}
	return need
}

// CutInputs returns the processes of the last Look that hold a filter's input open, for the caller to kill.
// Later calls of Look wait only while a filter is busy.
func (w *Watch) CutInputs() (writers []proctree.Process) {
	filters := selectFilters(w.last)
	for _, p := range w.last {
		if !slices.Contains(filters, p) && slices.ContainsFunc(filters, p.feeds) {
			writers = append(writers, p.Process)
		}
	}
	w.inputsCut, w.catchingUp, w.quietLooks = true, 0, 0
	w.produced, _ = w.command.Output()
	return writers
}

// An activity is what some processes have done since the last Look.
type activity struct {
	running, read, unread bool
	used                  time.Duration
}

func (w *Watch) activityOf(processes []*process) (a activity) {
	for _, p := range processes {
		a.running, a.unread = a.running || p.running, a.unread || p.unread > 0
		if before := w.last[p.PID]; before != nil {
			a.used += max(p.used-before.used, 0)
			a.read = a.read || p.unread < before.unread
		} else if w.last != nil {
			a.used += clockTick // charge a new process, or those that keep forking and exiting would never use up the patience
		}
	}
	return a
}

func valuesOf(all map[int]*process) (processes []*process) {
	for _, p := range all {
		processes = append(processes, p)
	}
	return processes
}

// selectFilters returns the processes that read a pipe, and those that they have started.
func selectFilters(all map[int]*process) (filters []*process) {
	for _, p := range all {
		if p.filter = p.source(all); p.filter != nil {
			filters = append(filters, p)
		}
	}
	return filters
}

// selectDraining returns the filters whose input is sure to end: only other such filters can write to it.
func selectDraining(all map[int]*process, filters []*process) (draining []*process) {
	isFed := func(f *process) bool {
		written := false
		for _, p := range all {
			if p != f && p.feeds(f) {
				if written = true; !slices.Contains(draining, p) {
					return true
				}
			}
		}
		return !written && f.hasWriter // the writer is outside the command's processes
	}
	for found := -1; found < len(draining); {
		found = len(draining)
		for _, p := range filters {
			if !slices.Contains(draining, p) && !p.opaque && !isFed(p.filter) {
				draining = append(draining, p)
			}
		}
	}
	return draining
}
