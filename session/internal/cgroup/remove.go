package cgroup

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"a13n-sandbox/proto/cgroupfs"

	"golang.org/x/sys/unix"
)

// A Session's cgroup is named by a prefix and a number of random letters.
const (
	sessionPrefix  = "a13n-envd-"
	sessionLetters = 26
)

func newSessionName() string { return sessionPrefix + rand.Text()[:sessionLetters] }

// isSessions reports whether g has a name that newSessionName could return.
// The prefix is not enough: an operator may call a cgroup a13n-envd-pool.
func isSessions(g cgroupfs.Group) bool {
	const base32 = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
	letters, ok := strings.CutPrefix(filepath.Base(g.Path), sessionPrefix)
	return ok && len(letters) == sessionLetters && strings.Trim(letters, base32) == ""
}

// Sweep removes the cgroups of daemons that died, with whatever still runs in
// them. A live daemon, in whichever PID namespace, holds a lock on each of its own.
func (m *Machine) Sweep() (err error) {
	var writable cgroupfs.Set
	for r, home := range m.homes {
		if m.lacks[r] == nil {
			writable[r] = home
		}
	}
	for _, home := range writable.Distinct() {
		for _, g := range home.Children() {
			if !isSessions(g) {
				continue
			}
			if lock, lockErr := lockGroup(g); lockErr == nil {
				err = errors.Join(err, destroy(g), lock.Close())
			}
		}
	}
	return err
}

// claim makes g, and locks it against Sweep until the file is closed.
func claim(g cgroupfs.Group) (lock *os.File, err error) {
	// Another daemon's Sweep may remove g between Mkdir and lockGroup.
	cgroupfs.Retry(func() bool {
		// With mode 0711, commands can read their limits, but cannot open the directory and take its lock.
		if err = os.Mkdir(g.Path, 0o711); err != nil && !errors.Is(err, fs.ErrExist) {
			return true
		}
		lock, err = lockGroup(g)
		return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EWOULDBLOCK)
	})
	if err != nil {
		_ = unix.Rmdir(g.Path) // rmdir works even if lockGroup failed for lack of a descriptor
	}
	return lock, err
}

func lockGroup(g cgroupfs.Group) (*os.File, error) {
	directory, err := os.Open(g.Path)
	if err != nil {
		return nil, err
	}
	fd := int(directory.Fd())
	if err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err == nil {
		err = unix.Faccessat(fd, "cgroup.procs", unix.F_OK, 0) // it may have been removed meanwhile
	}
	if err != nil {
		_ = directory.Close()
		return nil, &fs.PathError{Op: "lock", Path: g.Path, Err: err}
	}
	return directory, nil
}

// kill sends SIGKILL to all in and below g, and does not wait.
func kill(g cgroupfs.Group) {
	if g.V2 && g.Write("cgroup.kill", "1") == nil {
		return
	}
	_ = g.Write("pids.max", "0") // with the pids controller, this stops forks while the listed processes are killed
	const mostOpen = 256
	for pids := range slices.Chunk(g.Words("cgroup.procs"), mostOpen) {
		killListed(g, pids)
	}
	for _, child := range g.Children() {
		kill(child)
	}
}

// killListed kills those of pids that are still in g. It opens pidfds and then lists g again, so that a PID reused outside g is not killed.
func killListed(g cgroupfs.Group, pids []string) {
	pidfds := map[string]int{}
	for _, word := range slices.Compact(pids) {
		pid, _ := strconv.Atoi(word)
		if pidfd, err := unix.PidfdOpen(pid, 0); err == nil {
			defer unix.Close(pidfd)
			pidfds[word] = pidfd
		}
	}
	for _, word := range g.Words("cgroup.procs") {
		if pidfd, ok := pidfds[word]; ok {
			_ = unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0)
		}
	}
}

// destroy kills all in and below g, and removes it.
func destroy(g cgroupfs.Group) error {
	removed := cgroupfs.Retry(func() bool {
		if g.Remove() {
			return true
		}
		kill(g)
		return false
	})
	if !removed {
		return fmt.Errorf("the cgroup %s has processes that would not die", g.Path)
	}
	return nil
}
