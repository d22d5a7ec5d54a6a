package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"

	"a13n-sandbox/proto/cgroupfs"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Command is the cgroup of one command and all that it starts.
type Command struct {
	session *Session
	id      uint64
	limits  cgroupfs.Limits
	groups  cgroupfs.Set
	// conclude closes over and sets concluded, which ends watch.
	over chan struct{}

	// These are under the Session's lock.
	stoppedBy        eipv1.Limit_Enum
	concluded, ended bool
}

// ID names the command within its Session.
func (c *Command) ID() uint64 { return c.id }

// limited reports whether the command or its Session has a limit on r.
func (c *Command) limited(r cgroupfs.Resource) bool {
	return c.limits[r] > 0 || c.session.limits[r] > 0
}

func (c *Command) create() error {
	m := c.session.machine
	for r := range cgroupfs.ResourceCount {
		// v1 has no cgroup.kill. There kill needs the pids controller, to stop forks while it signals.
		forKill := r == cgroupfs.Processes && m.Check(r) == nil && !m.homes[r].V2
		if !c.limited(r) && !forKill {
			continue
		}
		if err := c.createFor(r); err != nil {
			return fmt.Errorf("%s cannot be enforced: %w", r, err)
		}
	}
	return nil
}

func (c *Command) createFor(r cgroupfs.Resource) error {
	if err := c.session.prepare(r); err != nil {
		return err
	}
	g := c.session.groups[r].Child("command-" + strconv.FormatUint(c.id, 10))
	if err := os.Mkdir(g.Path, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	c.groups[r] = g
	if r == cgroupfs.Memory && g.V2 {
		// Have the OOM killer kill the whole cgroup, so that a shell does not go on to its next command.
		if err := g.Write("memory.oom.group", "1"); err != nil {
			return err
		}
	}
	amount := c.limits[r]
	if shared := c.session.limits[r]; (r == cgroupfs.Memory || r == cgroupfs.CPURate) && shared > 0 && (amount == 0 || amount > shared) {
		amount = shared // Java sizes itself by its own cgroup's limit, and ignores the parent's
	}
	return g.Limit(r, amount)
}

// JoinFiles returns how many files a process must write to in order to join the cgroup: one for each hierarchy.
func (c *Command) JoinFiles() int { return len(c.groups.Distinct()) }

// OpenJoinFile opens the tasks or cgroup.procs file of one hierarchy, for fork.Exec.
// The kernel checks a move against the rights of whoever opened the file, so commands need no rights on cgroups, and cannot move out again.
func (c *Command) OpenJoinFile(index int) (*os.File, error) {
	if index < 0 || index >= c.JoinFiles() {
		return nil, fmt.Errorf("the cgroup has no join file %d", index)
	}
	g := c.groups.Distinct()[index]
	// On v1, moving one thread through tasks avoids a lock that takes milliseconds.
	return os.OpenFile(g.File(g.Either("tasks", "cgroup.procs")), os.O_WRONLY, 0)
}

// End kills the remaining processes, removes the cgroup, and returns the limit that stopped the command, if any.
// If the command exited by itself and only its Session has limits, the processes that it left keep running, as they would with no limits.
func (c *Command) End(exited bool) (eipv1.Limit_Enum, error) {
	s := c.session
	s.mu.Lock()
	c.review()
	if exited && !c.stopped() && c.limits == (cgroupfs.Limits{}) {
		defer s.mu.Unlock()
		c.ended = true
		c.removeIfEmpty()
		return eipv1.Limit_UNSPECIFIED, nil
	}
	c.conclude()
	s.mu.Unlock()

	// Killed processes count in pids.current until they are reaped. Wait for that, or they could block the next command.
	if pids := c.groups[cgroupfs.Processes]; s.limits[cgroupfs.Processes] > 0 {
		cgroupfs.Retry(func() bool {
			c.kill()
			return pids.Count("pids.current", "") == 0
		})
		s.mu.Lock()
		s.blameRefusedForks() // before this cgroup, the likeliest cause, is removed
		s.mu.Unlock()
	}
	var err error
	for _, g := range c.groups.Distinct() {
		err = cmp.Or(err, destroy(g))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.ended = true
	c.removeIfEmpty()
	return c.stoppedBy, err
}

func (c *Command) stopped() bool { return c.stoppedBy != eipv1.Limit_UNSPECIFIED }

// kill needs only one hierarchy, since each has every process.
func (c *Command) kill() { kill(c.groups.Distinct()[0]) }

func (c *Command) conclude() {
	if !c.concluded {
		c.concluded = true
		close(c.over)
	}
}

func (c *Command) removeIfEmpty() {
	for _, g := range c.groups.Distinct() {
		if !g.Remove() {
			return
		}
	}
	c.conclude()
	delete(c.session.commands, c.id)
}
