package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
)

// maxCommands bounds a Session's cgroups, with those that stray processes keep alive.
const maxCommands = 4096

var (
	// ErrFull means that there is no room for a command until some process ends.
	ErrFull = errors.New("the Session has no room for another process")
	// ErrSpent means that the Session can run no more commands.
	ErrSpent = errors.New("the Session has used up its cpu_time_ms")
)

// A Session is the cgroups of one Session's commands. It makes none before Start.
type Session struct {
	machine *Machine
	limits  Limits
	name    string

	mu       sync.Mutex
	groups   set // a resource has its directory once it is ready for commands
	locks    map[group]*os.File
	commands map[uint64]*Command
	lastID   uint64
	// refusedForks is how many of the Session's own have been blamed on a command.
	refusedForks uint64

	watchers sync.WaitGroup
}

// NewSession returns a Session whose commands are held to limits together.
func (m *Machine) NewSession(limits Limits) *Session {
	return &Session{
		machine: m, limits: limits, name: newSessionName(),
		locks: map[group]*os.File{}, commands: map[uint64]*Command{},
	}
}

// Start makes the cgroup of a command with limits of its own, and watches it until End or Close.
func (s *Session) Start(limits Limits) (*Command, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.commands {
		if c.ended {
			c.removeIfEmpty()
		}
	}
	if limits == (Limits{}) && s.limits == limits {
		return nil, errors.New("a command without limits needs no cgroup")
	}
	if err := s.checkRoom(); err != nil {
		return nil, err
	}
	s.lastID++
	c := &Command{session: s, id: s.lastID, limits: limits, over: make(chan struct{})}
	if err := c.create(); err != nil {
		c.removeIfEmpty()
		return nil, err
	}
	s.commands[c.id] = c
	s.watchers.Go(c.watch)
	return c, nil
}

// checkRoom is needed because the kernel lets a process move in past any limit.
func (s *Session) checkRoom() error {
	switch processes, cpuTime := s.limits[Processes], s.limits[CPUTime]; {
	case cpuTime > 0 && s.groups[CPUTime].cpuLeft(cpuTime) <= 0:
		return fmt.Errorf("%w of %d", ErrSpent, cpuTime)
	case processes > 0 && s.groups[Processes].count("pids.current", "") >= processes:
		return fmt.Errorf("%w: its process_count is %d", ErrFull, processes)
	case len(s.commands) >= maxCommands:
		return fmt.Errorf("%w: %d commands have processes running", ErrFull, maxCommands)
	default:
		return nil
	}
}

// prepare makes the Session's cgroup ready to have commands' cgroups for r.
func (s *Session) prepare(r Resource) (err error) {
	if s.groups[r].path != "" {
		return nil
	}
	if err := s.machine.Check(r); err != nil {
		return err
	}
	home := s.machine.homes[r]
	g := home.child(s.name)
	if s.locks[g] == nil {
		lock, err := g.claim()
		if err != nil {
			return err
		}
		s.locks[g] = lock
	}
	if controller := r.controller(g.v2); g.v2 && controller != "" {
		err = cmp.Or(home.handDown(controller), g.handDown(controller))
	} else if r == Memory && g.count("memory.use_hierarchy", "") == 0 {
		err = g.write("memory.use_hierarchy", "1") // before Linux 5.11
	}
	if err = cmp.Or(err, g.limit(r, s.limits[r])); err == nil {
		s.groups[r] = g
	}
	return err
}

// Command finds a command that has not ended.
func (s *Session) Command(id uint64) (*Command, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.commands[id]; c != nil && !c.ended {
		return c, nil
	}
	return nil, fmt.Errorf("no command has the cgroup %d", id)
}

// Close kills every process in the Session's cgroups, and removes them. No other call may run or follow.
func (s *Session) Close() (err error) {
	s.mu.Lock()
	for _, c := range s.commands {
		c.conclude()
	}
	s.mu.Unlock()
	s.watchers.Wait()
	if g := s.groups[CPURate]; g.path != "" {
		// Dying takes CPU time too.
		for _, g := range append([]group{g}, g.children()...) {
			_ = g.write(g.either("cpu.cfs_quota_us", "cpu.max"), g.either("-1", "max"))
		}
	}
	if g := s.groups[Processes]; g.path != "" {
		g.kill() // first, since on v1 forks can outrun a kill in any other hierarchy
	}
	for g, lock := range s.locks {
		err = errors.Join(err, g.destroy(), lock.Close())
	}
	return err
}
