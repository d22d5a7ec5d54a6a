// Package proctree finds processes by their ancestry, and ends them by pidfd so
// that a reused PID is never hit.
package proctree

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// A Process is what /proc said of one process at one moment.
type Process struct {
	PID, Parent, Group, Session int
	// Started counts clock ticks since boot. Together with PID it identifies the process, even if the PID is reused.
	Started uint64
}

// A Table is every visible process, by PID.
type Table map[int]Process

// Check returns an error if this process cannot use /proc or pidfds.
func Check() error {
	if self, err := os.Readlink("/proc/self"); err != nil || self != strconv.Itoa(os.Getpid()) {
		return errors.New("/proc is missing, or shows another PID namespace: mount this namespace's own")
	}
	pidfd, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return fmt.Errorf("pidfd_open, which needs Linux 5.3, failed: %w", err)
	}
	return unix.Close(pidfd)
}

// Scan reads the table. It is no snapshot: processes come and go meanwhile.
func Scan() (Table, error) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer proc.Close()
	names, err := proc.Readdirnames(0)
	if err != nil {
		return nil, err
	}
	table := make(Table, len(names))
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		switch p, err := Read(pid); {
		case err == nil:
			table[pid] = p
		case !isGone(err) && !errors.Is(err, os.ErrPermission):
			return nil, err
		}
	}
	table.followAdoptions()
	return table, nil
}

// followAdoptions reads again each process whose parent died during the scan.
// It would otherwise seem to descend from nobody.
func (t Table) followAdoptions() {
	for pid, p := range t {
		if _, ok := t[p.Parent]; !ok && p.Parent != 0 {
			if adopted, err := Read(pid); err == nil {
				t[pid] = adopted
			}
		}
	}
}

// Read describes one process.
func Read(pid int) (Process, error) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return Process{}, err
	}
	defer unix.Close(fd)
	var text [1024]byte
	n, err := unix.Read(fd, text[:])
	if err != nil {
		return Process{}, err
	}
	return parseStat(pid, text[:n])
}

func parseStat(pid int, text []byte) (Process, error) {
	// The command's name may hold anything, so fields count from its last parenthesis.
	const parent, group, session, started = 1, 2, 3, 19
	fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:])
	if len(fields) <= started {
		return Process{}, unix.ESRCH
	}
	number := func(field int) int {
		n, _ := strconv.Atoi(string(fields[field]))
		return n
	}
	return Process{pid, number(parent), number(group), number(session), uint64(number(started))}, nil
}

func isGone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) }

// Below returns root's descendants, parents first. It omits each child of root for which spare is true, and that child's descendants.
func (t Table) Below(root int, spare func(Process) bool) []Process {
	children := map[int][]Process{}
	for _, p := range t {
		if p.PID != root { // or a reused PID could make a cycle
			children[p.Parent] = append(children[p.Parent], p)
		}
	}
	found := slices.DeleteFunc(children[root], spare)
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
	}
	return found
}

// Descendants returns all that is below root, parents first.
func (t Table) Descendants(root int) []Process {
	return t.Below(root, func(Process) bool { return false })
}

// descends reports whether pid is below ancestor right now.
func descends(pid, ancestor int) bool {
	const maxSteps = 4096
	at := pid
	for range maxSteps {
		p, err := Read(at)
		switch {
		case err != nil && at != pid:
			at = pid // an ancestor has just died, so start again from pid's new parent
		case err != nil || p.Parent == 0:
			return false
		case p.Parent == ancestor:
			return true
		default:
			at = p.Parent
		}
	}
	return false
}
