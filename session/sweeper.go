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

const (
	sweepPatience = 2 * time.Second
	sweepRetry    = time.Second
)

// A sweeper ends what dead workers leave behind. The daemon is a subreaper, so
// those processes are now its own children.
type sweeper struct {
	reaper *reaper.Reaper
	// One sweep at a time: each reads all of /proc.
	mu sync.Mutex
	// retry is set while a sweep is owed, for the workers that started at owedSince or later.
	retry     *time.Timer
	owedSince uint64
}

// sweep kills every descendant that is not a live worker's. A child older than
// the dead worker cannot be its orphan, and is spared: it may be a service that
// an entrypoint started before it ran the daemon.
func (s *sweeper) sweep(workerStarted uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.retry != nil {
		s.retry.Stop()
		s.retry, workerStarted = nil, min(workerStarted, s.owedSince)
	}
	if s.reaper.Childless() {
		return nil
	}
	err := proctree.Kill(func(table proctree.Table) []proctree.Process {
		return table.Below(os.Getpid(), func(child proctree.Process) bool {
			return child.Started < workerStarted || s.reaper.Spawned(child.PID)
		})
	}, nil, sweepPatience)
	// A sweep takes descriptors and memory. Without a retry, the orphans would run on for good.
	if shortage.Is(err) {
		s.owedSince, s.retry = workerStarted, time.AfterFunc(sweepRetry, func() { _ = s.sweep(workerStarted) })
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
