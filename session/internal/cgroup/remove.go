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
	"time"

	"golang.org/x/sys/unix"
)

// patience is how long killed processes get to be gone.
const patience = 5 * time.Second

// A Session's cgroup is named by a prefix and a number of random letters.
const (
	sessionPrefix  = "a13n-envd-"
	sessionLetters = 26
)

func newSessionName() string { return sessionPrefix + rand.Text()[:sessionLetters] }

// isSessions is strict, because an operator may well call a cgroup a13n-envd-pool.
func (g group) isSessions() bool {
	const base32 = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
	letters, ok := strings.CutPrefix(filepath.Base(g.path), sessionPrefix)
	return ok && len(letters) == sessionLetters && strings.Trim(letters, base32) == ""
}

// Sweep removes the cgroups of daemons that died, with whatever still runs in
// them. A live daemon, in whichever PID namespace, holds a lock on each of its own.
func (m *Machine) Sweep() (err error) {
	var writable set
	for r, home := range m.homes {
		if m.lacks[r] == nil {
			writable[r] = home
		}
	}
	for _, home := range writable.distinct() {
		for _, g := range home.children() {
			if !g.isSessions() {
				continue
			}
			if lock, lockErr := g.lock(); lockErr == nil {
				err = errors.Join(err, g.destroy(), lock.Close())
			}
		}
	}
	return err
}

// claim makes g, and locks it against Sweep until the file is closed.
func (g group) claim() (lock *os.File, err error) {
	// Another daemon's Sweep may come between the two steps.
	retry(func() bool {
		// Others may read their own limits, but not open the directory and so hold its lock.
		if err = os.Mkdir(g.path, 0o711); err != nil && !errors.Is(err, fs.ErrExist) {
			return true
		}
		lock, err = g.lock()
		return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EWOULDBLOCK)
	})
	return lock, err
}

func (g group) lock() (*os.File, error) {
	directory, err := os.Open(g.path)
	if err != nil {
		return nil, err
	}
	fd := int(directory.Fd())
	if err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err == nil {
		err = unix.Faccessat(fd, "cgroup.procs", unix.F_OK, 0) // it may have been removed meanwhile
	}
	if err != nil {
		_ = directory.Close()
		return nil, &fs.PathError{Op: "lock", Path: g.path, Err: err}
	}
	return directory, nil
}

func (g group) children() (groups []group) {
	entries, _ := os.ReadDir(g.path)
	for _, entry := range entries {
		if entry.IsDir() {
			groups = append(groups, g.child(entry.Name()))
		}
	}
	return groups
}

// kill sends SIGKILL to all in and below g, and does not wait.
func (g group) kill() {
	if g.v2 && g.write("cgroup.kill", "1") == nil {
		return
	}
	_ = g.write("pids.max", "0") // where there is one, no fork can outrun the list
	const mostOpen = 256
	for pids := range slices.Chunk(g.words("cgroup.procs"), mostOpen) {
		g.killListed(pids)
	}
	for _, child := range g.children() {
		child.kill()
	}
}

// killListed spares a PID that has gone to an outsider since it was listed.
func (g group) killListed(pids []string) {
	pidfds := map[string]int{}
	for _, word := range slices.Compact(pids) {
		pid, _ := strconv.Atoi(word)
		if pidfd, err := unix.PidfdOpen(pid, 0); err == nil {
			defer unix.Close(pidfd)
			pidfds[word] = pidfd
		}
	}
	for _, word := range g.words("cgroup.procs") {
		if pidfd, ok := pidfds[word]; ok {
			_ = unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0)
		}
	}
}

// remove reports whether g is gone, which it can be only once it has no processes.
func (g group) remove() bool {
	gone := func() bool {
		err := unix.Rmdir(g.path)
		return err == nil || errors.Is(err, unix.ENOENT)
	}
	if gone() {
		return true
	}
	for _, child := range g.children() {
		child.remove()
	}
	return gone()
}

// destroy kills all in and below g, and removes it.
func (g group) destroy() error {
	removed := retry(func() bool {
		if g.remove() {
			return true
		}
		g.kill()
		return false
	})
	if !removed {
		return fmt.Errorf("the cgroup %s has processes that would not die", g.path)
	}
	return nil
}

// retry calls done until it reports true, or patience runs out. v1 announces nothing that it waits for.
func retry(done func() bool) bool {
	const longestPause = 50 * time.Millisecond
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond / 4; !done(); pause = min(2*pause, longestPause) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
