package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Command is the cgroup of one command and all that it starts.
type Command struct {
	session *Session
	id      uint64
	limits  Limits
	groups  set
	// over is closed, and concluded set, when there is nothing more to watch.
	over chan struct{}

	// These are under the Session's lock.
	stoppedBy        eipv1.Limit_Enum
	concluded, ended bool
}

// ID names the command within its Session.
func (c *Command) ID() uint64 { return c.id }

// limited reports whether the command or its Session has a limit on r.
func (c *Command) limited(r Resource) bool { return c.limits[r] > 0 || c.session.limits[r] > 0 }

func (c *Command) create() error {
	m := c.session.machine
	for r := range resourceCount {
		// On v1 a sure kill takes the pids controller.
		forKill := r == Processes && m.Check(r) == nil && !m.homes[r].v2
		if !c.limited(r) && !forKill {
			continue
		}
		if err := c.createFor(r); err != nil {
			return fmt.Errorf("%s cannot be enforced: %w", r, err)
		}
	}
	return nil
}

func (c *Command) createFor(r Resource) error {
	if err := c.session.prepare(r); err != nil {
		return err
	}
	g := c.session.groups[r].child("command-" + decimal(c.id))
	if err := os.Mkdir(g.path, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	c.groups[r] = g
	if r == Memory && g.v2 {
		// So that no shell goes on to its next command.
		if err := g.write("memory.oom.group", "1"); err != nil {
			return err
		}
	}
	amount := c.limits[r]
	if shared := c.session.limits[r]; (r == Memory || r == CPURate) && shared > 0 && (amount == 0 || amount > shared) {
		amount = shared // Java sizes itself by its own cgroup, and reads none above
	}
	return g.limit(r, amount)
}

// Doors is how many a process must pass to be in the cgroup: one for each hierarchy.
func (c *Command) Doors() int { return len(c.groups.distinct()) }

// OpenDoor returns a file for ForkExec. The kernel judges a move by the rights
// of whoever opened it, so commands get no way out by having been let in.
func (c *Command) OpenDoor(index int) (*os.File, error) {
	if index < 0 || index >= c.Doors() {
		return nil, fmt.Errorf("the cgroup has no door %d", index)
	}
	g := c.groups.distinct()[index]
	// Moving a lone thread spares v1 a lock that takes milliseconds.
	return os.OpenFile(g.file(g.either("tasks", "cgroup.procs")), os.O_WRONLY, 0)
}

// End kills what is left, removes the cgroup, and returns the limit that stopped
// the command, if any. But if the command exited by itself and only its Session
// has limits, its strays live on, as they would under none.
func (c *Command) End(exited bool) (eipv1.Limit_Enum, error) {
	s := c.session
	s.mu.Lock()
	c.review()
	if exited && !c.stopped() && c.limits == (Limits{}) {
		defer s.mu.Unlock()
		c.ended = true
		c.removeIfEmpty()
		return eipv1.Limit_UNSPECIFIED, nil
	}
	c.conclude()
	s.mu.Unlock()

	// The dead count until they are reaped, and would stand in the next command's way.
	if pids := c.groups[Processes]; s.limits[Processes] > 0 {
		retry(func() bool {
			c.kill()
			return pids.count("pids.current", "") == 0
		})
		s.mu.Lock()
		s.blameRefusedForks() // while the likeliest culprit is still there
		s.mu.Unlock()
	}
	var err error
	for _, g := range c.groups.distinct() {
		err = cmp.Or(err, g.destroy())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.ended = true
	c.removeIfEmpty()
	return c.stoppedBy, err
}

func (c *Command) stopped() bool { return c.stoppedBy != eipv1.Limit_UNSPECIFIED }

// kill needs only one hierarchy, since each has every process.
func (c *Command) kill() { c.groups.distinct()[0].kill() }

func (c *Command) conclude() {
	if !c.concluded {
		c.concluded = true
		close(c.over)
	}
}

func (c *Command) removeIfEmpty() {
	for _, g := range c.groups.distinct() {
		if !g.remove() {
			return
		}
	}
	c.conclude()
	delete(c.session.commands, c.id)
}
