package session

import (
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"a13n-sandbox/session/internal/proctree"
	"a13n-sandbox/session/internal/reaper"
	"a13n-sandbox/session/internal/shortage"
)

const sweepRetry = time.Second

// A sweeper ends what dead workers leave behind. The daemon is a subreaper, so
// those processes are now its own children.
type sweeper struct {
	reaper *reaper.Reaper
	// sweeping allows one sweep at a time: each reads all of /proc.
	sweeping sync.Mutex

	mu sync.Mutex
	// next is the sweep that has yet to begin, if any.
	next *sweep
}

// A sweep serves all the workers that died before it began.
type sweep struct {
	// since is the start time of the oldest of those workers. The sweeper's mu guards it until the sweep begins.
	since uint64
	run   func() error
}

// sweep kills every descendant that is not a live worker's. A child older than
// the dead worker cannot be its orphan, and is spared: it may be a service that
// an entrypoint started before it ran the daemon.
func (s *sweeper) sweep(workerStarted uint64) error {
	s.mu.Lock()
	if s.next == nil {
		s.next = &sweep{since: workerStarted, run: sync.OnceValue(s.runNext)}
	}
	next := s.next
	next.since = min(next.since, workerStarted)
	s.mu.Unlock()
	return next.run()
}

func (s *sweeper) runNext() error {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	s.mu.Lock()
	since := s.next.since
	s.next = nil
	s.mu.Unlock()
	if s.reaper.Childless() {
		return nil
	}
	err := proctree.Kill(func(table proctree.Table) []proctree.Process {
		return table.Below(os.Getpid(), func(child proctree.Process) bool {
			return child.Started < since || s.reaper.Spawned(child.PID)
		})
	}, nil, killPatience)
	// A sweep takes descriptors and memory. Without a retry, the orphans would run on for good.
	if shortage.Is(err) {
		time.AfterFunc(sweepRetry, func() { _ = s.sweep(since) })
	}
	return err
}

// hideInheritedDescriptors keeps whatever the launcher left open away from commands.
func hideInheritedDescriptors() error {
	const firstExtra = 3
	if unix.CloseRange(firstExtra, ^uint(0)>>32, unix.CLOSE_RANGE_CLOEXEC) == nil {
		return nil
	}
	entries, err := os.ReadDir("/proc/self/fd") // before Linux 5.11
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd >= firstExtra {
			unix.CloseOnExec(fd)
		}
	}
	return err
}
