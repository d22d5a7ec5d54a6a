package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"

	"a13n-sandbox/proto/cgroupfs"
)

// maxCommands bounds a Session's command cgroups, including those of ended commands whose child processes still run.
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
	limits  cgroupfs.Limits
	name    string

	mu       sync.Mutex
	groups   cgroupfs.Set // a resource has its directory once it is ready for commands
	locks    map[cgroupfs.Group]*os.File
	commands map[uint64]*Command
	lastID   uint64
	// refusedForks counts the forks refused by the Session's limit that blameRefusedForks has already handled.
	refusedForks uint64

	watchers sync.WaitGroup
}

// NewSession returns a Session whose commands are held to limits together.
func (m *Machine) NewSession(limits cgroupfs.Limits) *Session {
	return &Session{
		machine: m, limits: limits, name: newSessionName(),
		locks: map[cgroupfs.Group]*os.File{}, commands: map[uint64]*Command{},
	}
}

// Start makes the cgroup of a command with limits of its own, and watches it until End or Close.
func (s *Session) Start(limits cgroupfs.Limits) (*Command, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.commands {
		if c.ended {
			c.removeIfEmpty()
		}
	}
	if limits == (cgroupfs.Limits{}) && s.limits == limits {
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

// checkRoom returns an error if the Session has reached a limit. The kernel does not check limits when a process is moved into a cgroup.
func (s *Session) checkRoom() error {
	switch processes, cpuTime := s.limits[cgroupfs.Processes], s.limits[cgroupfs.CPUTime]; {
	case cpuTime > 0 && cpuLeft(s.groups[cgroupfs.CPUTime], cpuTime) <= 0:
		return fmt.Errorf("%w of %d", ErrSpent, cpuTime)
	case processes > 0 && s.groups[cgroupfs.Processes].Count("pids.current", "") >= processes:
		return fmt.Errorf("%w: its process_count is %d", ErrFull, processes)
	case len(s.commands) >= maxCommands:
		return fmt.Errorf("%w: %d commands have processes running", ErrFull, maxCommands)
	default:
		return nil
	}
}

// prepare makes the Session's cgroup ready to have commands' cgroups for r.
func (s *Session) prepare(r cgroupfs.Resource) (err error) {
	if s.groups[r].Path != "" {
		return nil
	}
	if err := s.machine.Check(r); err != nil {
		return err
	}
	home := s.machine.homes[r]
	g := home.Child(s.name)
	if s.locks[g] == nil {
		lock, err := claim(g)
		if err != nil {
			return err
		}
		s.locks[g] = lock
	}
	if controller := r.Controller(g.V2); g.V2 && controller != "" {
		err = cmp.Or(handDown(home, controller), handDown(g, controller))
	} else if r == cgroupfs.Memory && g.Count("memory.use_hierarchy", "") == 0 {
		err = g.Write("memory.use_hierarchy", "1") // before Linux 5.11
	}
	if err = cmp.Or(err, g.Limit(r, s.limits[r])); err == nil {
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
	if g := s.groups[cgroupfs.CPURate]; g.Path != "" {
		// Lift the CPU quota: killed processes need CPU time to exit.
		for _, g := range append([]cgroupfs.Group{g}, g.Children()...) {
			_ = g.Write(g.Either("cpu.cfs_quota_us", "cpu.max"), g.Either("-1", "max"))
		}
	}
	if g := s.groups[cgroupfs.Processes]; g.Path != "" {
		kill(g) // first, since on v1 only the pids hierarchy can stop forks during a kill
	}
	for g, lock := range s.locks {
		err = errors.Join(err, destroy(g), lock.Close())
	}
	return err
}
