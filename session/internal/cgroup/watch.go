package cgroup

import (
	"math"
	"os"
	"runtime"
	"sync"
	"time"

	"a13n-sandbox/proto/cgroupfs"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	never = time.Duration(math.MaxInt64)
	// v1Pause is how often v1's counters are polled.
	// v1 sends no event for a refused fork, and its memory event comes before the OOM kill is counted.
	v1Pause = 50 * time.Millisecond
	// leastCPUPause bounds the readings of a command that idles just short of its CPU time.
	leastCPUPause = 10 * time.Millisecond
)

// watch kills the whole command once it reaches a limit.
// The kernel alone would refuse one fork or kill one process, and leave the rest running.
func (c *Command) watch() {
	var listeners sync.WaitGroup
	defer listeners.Wait()
	changed, longest := make(chan struct{}, 1), never
	for _, path := range c.counters() {
		if file, err := os.Open(path); err != nil {
			longest = v1Pause
		} else {
			defer file.Close()
			listeners.Go(func() { listen(file, changed) })
		}
	}
	if c.limited(cgroupfs.Processes) && !c.groups[cgroupfs.Processes].V2 || c.limited(cgroupfs.Memory) && !c.groups[cgroupfs.Memory].V2 {
		longest = v1Pause
	}
	for {
		select {
		case <-c.over:
			return
		case <-changed:
		case <-time.After(min(longest, c.look())):
		}
	}
}

// counters lists the files whose changes v2 announces.
func (c *Command) counters() (paths []string) {
	if g := c.groups[cgroupfs.Memory]; g.V2 {
		paths = append(paths, g.File("memory.events"))
	}
	if g := c.groups[cgroupfs.Processes]; g.V2 {
		paths = append(paths, g.File("pids.events"), g.File("../pids.events"))
	}
	return paths
}

// listen signals each change to file, until that is closed.
func listen(file *os.File, changed chan<- struct{}) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) bool {
			select {
			case changed <- struct{}{}:
			default:
			}
			return false
		})
	}
}

// look checks every limit, and returns when to look again: as soon as the CPU time could run out.
func (c *Command) look() time.Duration {
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.stopped() {
		// Kill again: the command's first process may have joined the cgroup after the last kill.
		if c.kill(); c.ended {
			c.removeIfEmpty()
		}
		return v1Pause
	}
	c.review()
	left := never
	if limit := c.limits[cgroupfs.CPUTime]; limit > 0 {
		left = cpuLeft(c.groups[cgroupfs.CPUTime], limit)
	}
	if limit := s.limits[cgroupfs.CPUTime]; limit > 0 {
		left = min(left, cpuLeft(s.groups[cgroupfs.CPUTime], limit))
	}
	if left <= 0 {
		c.stop(eipv1.Limit_CPU_TIME)
	}
	return max(left/time.Duration(runtime.NumCPU()), leastCPUPause)
}

// review stops the command if the kernel has OOM-killed one of its processes or refused it a fork.
func (c *Command) review() {
	if g := c.groups[cgroupfs.Memory]; g.Count(g.Either("memory.oom_control", "memory.events"), "oom_kill") > 0 {
		c.stop(eipv1.Limit_MEMORY)
	}
	if c.limited(cgroupfs.Processes) && c.groups[cgroupfs.Processes].Count("pids.events", "max") > 0 {
		c.stop(eipv1.Limit_PROCESS_COUNT)
	}
	c.session.blameRefusedForks()
}

func (c *Command) stop(limit eipv1.Limit_Enum) {
	if !c.concluded && !c.stopped() {
		c.stoppedBy = limit
		c.kill()
	}
}

// blameRefusedForks stops the command that has had the most processes, if the Session's limit has refused a fork.
// From Linux 6.11, v2 counts a refused fork in the cgroup that has the limit, not in the one that forked.
func (s *Session) blameRefusedForks() {
	if s.limits[cgroupfs.Processes] == 0 || !s.groups[cgroupfs.Processes].V2 {
		return
	}
	refused := s.groups[cgroupfs.Processes].Count("pids.events.local", "max")
	if refused <= s.refusedForks {
		return
	}
	s.refusedForks = refused
	var (
		culprit *Command
		most    uint64
	)
	for _, c := range s.commands {
		measure := "pids.peak" // a shell that cannot fork may be gone already
		if c.ended && !c.stopped() {
			measure = "pids.current"
		}
		if n := c.groups[cgroupfs.Processes].Count(measure, ""); n > most {
			culprit, most = c, n
		}
	}
	if culprit != nil {
		culprit.stop(eipv1.Limit_PROCESS_COUNT)
	}
}

// cpuLeft returns how much of a limit in milliseconds g has yet to use.
func cpuLeft(g cgroupfs.Group, limit uint64) time.Duration {
	allowed := time.Duration(min(limit, uint64(math.MaxInt64/time.Millisecond))) * time.Millisecond
	if g.V2 {
		return allowed - time.Duration(g.Count("cpu.stat", "usage_usec"))*time.Microsecond
	}
	return allowed - time.Duration(g.Count("cpuacct.usage", ""))
}
