package process

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/internal/proctree"
	"a13n-sandbox/session/worker/internal/output"
	"a13n-sandbox/session/worker/internal/process/filter"
)

// longestPause is the most time between two looks at what a command has left.
const longestPause = 50 * time.Millisecond

// awaitFilters lets the filters of a command that has exited finish. If the command is stopped
// while one has work left, it returns that status: the exit code would hide that output is missing.
func (c *command) awaitFilters(s signaller, timeout <-chan time.Time) *eipv1.ProcessStatus {
	if c.ending.Load() || errors.Is(unix.Kill(-c.pid, 0), unix.ESRCH) {
		return nil // the usual case: no process is left in the group
	}
	pick := family(c.session)
	watch := filter.NewWatch(filter.Command{
		Members: func(table proctree.Table) []proctree.Process {
			// On a terminal the session's leader is the fork.Keeper, whose descriptors cannot be read.
			return slices.DeleteFunc(pick(table), func(p proctree.Process) bool { return p.PID == c.session })
		},
		Stdin: c.stdio[0], Outputs: c.stdio[1:],
		Output: func() (uint64, bool) {
			return c.stdout.Info().GetProducedBytes() + c.stderr.Info().GetProducedBytes(), slices.ContainsFunc(c.pumps, (*output.Pump).Behind)
		},
	})
	if stop, stopped := c.await(watch, timeout); stopped || c.keepBackground.Load() {
		return stop
	}
	// These writers would be killed with the group anyway. Killing them first lets a filter such as sort see EOF and write its output.
	writers := slices.DeleteFunc(watch.CutInputs(), func(p proctree.Process) bool { return p.Group != c.pid })
	if len(writers) == 0 {
		return nil
	}
	for _, p := range writers {
		_, _ = p.Signal(unix.SIGKILL, s.escalate) // killGroup tries again, and reports the error
	}
	stop, _ := c.await(watch, timeout)
	return stop
}

// await waits until the filters have finished or the command is stopped. stop is nil unless that interrupted a filter.
func (c *command) await(watch *filter.Watch, timeout <-chan time.Time) (stop *eipv1.ProcessStatus, stopped bool) {
	for pause := time.Duration(0); ; {
		need := watch.Look(pause)
		if need == filter.Nothing {
			return nil, false
		}
		pause = min(2*pause+time.Millisecond, longestPause)
		select {
		case <-time.After(pause):
			continue
		case reason := <-c.stops:
			stop = statusOfStop(reason)
		case <-timeout:
			stop = statusOfLimit(eipv1.Limit_WALL_TIME)
		}
		if need != filter.Filtering {
			stop = nil
		}
		return stop, true
	}
}
