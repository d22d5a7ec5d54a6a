// Package reaper starts a process's children and owns every wait for them.
//
// A subreaper inherits orphans, and can only collect them by waiting for any
// child. A second waiter, such as exec.Cmd.Wait, would lose exit codes to that.
package reaper

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Reaper lives as long as its process, which may have only one.
type Reaper struct {
	// mayHaveChildren wakes the loop, which sleeps while there is nothing to wait for.
	mayHaveChildren chan os.Signal
	// forks is held shared from a fork until its child is in the table.
	forks       sync.RWMutex
	killsGroups atomic.Bool

	mu       sync.Mutex
	children map[int]func(unix.WaitStatus)
}

// Start makes this process a subreaper and begins to reap.
func Start() (*Reaper, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, os.NewSyscallError("prctl(PR_SET_CHILD_SUBREAPER)", err)
	}
	r := &Reaper{mayHaveChildren: make(chan os.Signal, 1), children: map[int]func(unix.WaitStatus){}}
	go r.loop()
	return r, nil
}

// ReapUnrelated also reaps children that descend from no Spawn, such as the orphans that PID 1 inherits from `docker exec`.
func (r *Reaper) ReapUnrelated() { signal.Notify(r.mayHaveChildren, unix.SIGCHLD) }

// KillGroupsOfTheDead makes r kill the process group of every child that dies from now on.
// That catches a process that keeps forking and exiting, which no scan of /proc is quick enough to find.
func (r *Reaper) KillGroupsOfTheDead() { r.killsGroups.Store(true) }

// Spawn starts a child. changed is called when it stops, and last when it ends;
// it must not block.
func (r *Reaper) Spawn(path string, argv []string, attr *syscall.ProcAttr, changed func(pid int, status unix.WaitStatus)) (int, error) {
	return r.SpawnWith(func() (int, error) { return syscall.ForkExec(path, argv, attr) }, changed)
}

// SpawnWith is Spawn for a child that fork makes.
func (r *Reaper) SpawnWith(fork func() (int, error), changed func(pid int, status unix.WaitStatus)) (int, error) {
	r.forks.RLock()
	defer r.forks.RUnlock()
	pid, err := fork()
	if err != nil {
		return 0, err
	}
	r.mu.Lock()
	r.children[pid] = func(status unix.WaitStatus) { changed(pid, status) }
	r.mu.Unlock()
	select {
	case r.mayHaveChildren <- unix.SIGCHLD:
	default:
	}
	return pid, nil
}

// Spawned reports whether pid is a child that Spawn started and that has not been reaped.
func (r *Reaper) Spawned(pid int) bool { return r.watcher(pid) != nil }

// Children returns the PIDs for which Spawned is true.
func (r *Reaper) Children() []int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.children))
}

// Childless reports whether this process has no child, and so no descendant.
func (r *Reaper) Childless() bool {
	err := unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil)
	return errors.Is(err, unix.ECHILD)
}

func (r *Reaper) loop() {
	for range r.mayHaveChildren {
		for r.reapOne() {
		}
	}
}

// reapOne waits for a child to change. It reports false when there is none.
func (r *Reaper) reapOne() bool {
	const anyChild = -1
	next := anyChild
	if r.killsGroups.Load() {
		next = cmp.Or(killNextGroup(), anyChild)
	}
	var status unix.WaitStatus
	pid, err := unix.Wait4(next, &status, unix.WUNTRACED|unix.WALL, nil)
	if err != nil {
		return errors.Is(err, unix.EINTR)
	}
	if changed := r.watcher(pid); changed != nil {
		if !status.Stopped() {
			r.mu.Lock()
			delete(r.children, pid)
			r.mu.Unlock()
		}
		changed(status)
	}
	return true
}

// killNextGroup waits for a child to die, and kills its process group before it is reaped, while its group can still be read.
// It returns the child's PID, or zero.
func killNextGroup() int {
	var info unix.Siginfo
	if unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOWAIT|unix.WALL, nil) != nil {
		return 0
	}
	const pidOffset = 16 // of si_pid on 64-bit Linux, which x/sys does not name
	pid := int(*(*int32)(unsafe.Add(unsafe.Pointer(&info), pidOffset)))
	if group, err := unix.Getpgid(pid); err == nil && group > 1 && group != unix.Getpgrp() {
		_ = unix.Kill(-group, unix.SIGKILL)
	}
	return pid
}

func (r *Reaper) watcher(pid int) func(unix.WaitStatus) {
	if changed := r.lookup(pid); changed != nil {
		return changed
	}
	// pid is either an orphan, or a child that SpawnWith has not recorded yet. Wait for the forks in progress, and look again.
	r.forks.Lock()
	defer r.forks.Unlock()
	return r.lookup(pid)
}

func (r *Reaper) lookup(pid int) func(unix.WaitStatus) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.children[pid]
}
