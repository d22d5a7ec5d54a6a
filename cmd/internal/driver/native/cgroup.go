//go:build linux

package native

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/cgroupfs"
)

// cgroupPrefix starts the name of a sandbox's cgroup. Each start has a new one.
const cgroupPrefix = "a13n-sandbox-"

// A cgroupNote tells of the cgroup of a generation's last start.
type cgroupNote struct {
	// Directories are those that this program removes. A scope has none.
	Directories []string `json:"directories,omitempty"`
	// These two are the limits in force, which for a default need not be the record's.
	MemoryBytes uint64 `json:"memory_bytes"`
	PIDs        uint64 `json:"pids"`
}

// limit moves the launcher pid, which has no children yet, to a cgroup of its own with the limits of r.
func (g generation) limit(ctx context.Context, s *site, r record, pid int) error {
	limits, name := wantedLimits(r.Spec), cgroupPrefix+sandbox.RandomWord()
	if err := s.lacks.drop(ctx, &limits, r.Spec); err != nil {
		return err
	}
	var (
		groups  cgroupfs.Set
		lacking lacks
	)
	if s.systemd != nil {
		// Even with no limits, since a terminal's scope may be stopped with all that is in it.
		scope := cgroupfs.Scope{Name: name + ".scope", Description: "a13n-sandbox " + sandbox.HostName(r.Name), PID: pid, Limits: &limits}
		lacking = enterScope(ctx, s.systemd, scope)
	} else {
		for _, resource := range limited {
			if limits[resource] > 0 {
				groups[resource] = s.parents[resource].Child(name)
			}
		}
		// First, so that a kill leaves no directory that nothing names.
		if err := g.noteCgroup(groups, limits); err != nil {
			return err
		}
		lacking = enterNew(groups, limits, pid)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if s.systemd == nil && lacking == (lacks{}) {
		return nil
	} else if err := lacking.drop(ctx, &limits, r.Spec); err != nil {
		return err
	}
	return g.noteCgroup(groups, limits)
}

// enterScope also writes each limit itself, which fails for one that systemd has passed over.
func enterScope(ctx context.Context, systemd *cgroupfs.Systemd, scope cgroupfs.Scope) (lacking lacks) {
	err := systemd.Start(ctx, scope)
	groups := cgroupfs.Locate(scope.PID).Groups
	for _, r := range limited {
		switch {
		case err != nil:
			lacking[r] = fmt.Errorf("systemd gave it no scope: %w", err)
		case filepath.Base(groups[r].Path) != scope.Name:
			lacking[r] = fmt.Errorf("systemd gave its scope no %s controller", r.Controller(false))
		default:
			lacking[r] = groups[r].Limit(r, scope.Limits[r])
		}
	}
	return lacking
}

// enterNew makes groups, and moves pid into them.
func enterNew(groups cgroupfs.Set, limits cgroupfs.Limits, pid int) (lacking lacks) {
	entered := map[cgroupfs.Group]error{}
	for _, group := range groups.Distinct() {
		entered[group] = cmp.Or(os.Mkdir(group.Path, 0o755), group.Write("cgroup.procs", strconv.Itoa(pid)))
	}
	for _, r := range limited {
		if group := groups[r]; limits[r] > 0 {
			lacking[r] = cmp.Or(entered[group], handDown(group.Parent(), r), group.Limit(r, limits[r]))
		}
	}
	return lacking
}

func handDown(parent cgroupfs.Group, r cgroupfs.Resource) error {
	if !parent.V2 || parent.Lists("cgroup.subtree_control", r.Controller(true)) {
		return nil
	}
	return parent.Write("cgroup.subtree_control", "+"+r.Controller(true))
}

func (g generation) noteCgroup(groups cgroupfs.Set, limits cgroupfs.Limits) error {
	note := cgroupNote{MemoryBytes: limits[cgroupfs.Memory], PIDs: limits[cgroupfs.Processes]}
	for _, group := range groups.Distinct() {
		note.Directories = append(note.Directories, group.Path)
	}
	text, err := json.Marshal(note)
	if err != nil {
		return err
	}
	if err := os.WriteFile(g.path(nextCgroupName), text, 0o600); err != nil {
		return err
	}
	return os.Rename(g.path(nextCgroupName), g.path(cgroupName))
}

// readCgroupNote returns nil if there is none.
func (g generation) readCgroupNote() (note *cgroupNote) {
	if text, err := os.ReadFile(g.path(cgroupName)); err != nil || json.Unmarshal(text, &note) != nil {
		return nil
	}
	return note
}

// showLimits makes the defaults of a sandbox that runs say what is in force.
func (g generation) showLimits(public sandbox.Record) sandbox.Record {
	if note := g.readCgroupNote(); note != nil && public.State == sandbox.Running {
		public.MemoryBytes, public.PIDs = note.MemoryBytes, note.PIDs
	}
	return public
}

// remove reports whether the directories are gone, which they can be once the processes are.
func (n *cgroupNote) remove() (isGone bool) {
	isGone = true
	for _, directory := range n.Directories {
		if strings.HasPrefix(filepath.Base(directory), cgroupPrefix) {
			isGone = cgroupfs.Group{Path: directory}.Remove() && isGone
		}
	}
	return isGone
}

// removeCgroup comes after the generation's processes have ended. The kernel counts them a moment longer.
func (g generation) removeCgroup() error {
	if note := g.readCgroupNote(); note == nil || !cgroupfs.Retry(note.remove) {
		return nil // an empty cgroup that cannot be removed must not keep a sandbox from being deleted
	}
	if err := os.Remove(g.path(cgroupName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// removeDeadCgroup is for a daemon that has ended by itself, and needs no lock: a start takes
// the process file before it writes the note, so a note that is read first is never that of a later start.
func (g generation) removeDeadCgroup() {
	if note := g.readCgroupNote(); note != nil && !g.isRunning() {
		note.remove()
	}
}
