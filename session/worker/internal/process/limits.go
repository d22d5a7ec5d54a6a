package process

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/link/linkpb"
)

// A commandCgroup is the worker's handle on a command's cgroup, which the daemon manages.
// When the command reaches a limit the daemon kills it, and end returns that limit. It is nil for a command without a cgroup.
type commandCgroup struct {
	daemon    Daemon
	id        uint64
	joinFiles []*os.File // open until the command has started
}

// startCgroup returns nil if neither the command nor its Session has a limit that takes a cgroup.
func (s *Service) startCgroup(own *linkpb.StartCgroup) (*commandCgroup, error) {
	shared := s.setup.GetLimits().GetSession()
	if own == nil && max(shared.GetProcessCount(), shared.GetMemoryBytes(), shared.GetCpuTimeMs(), shared.GetCpuMillicores()) == 0 {
		return nil, nil
	}
	request, started := new(linkpb.StartCgroup), new(linkpb.CgroupStarted)
	proto.Merge(request, own)
	if err := s.daemon.Call(context.Background(), request, started); err != nil {
		return nil, err
	}
	c := &commandCgroup{daemon: s.daemon, id: started.GetId()}
	for index := range started.GetJoinFiles() {
		joinFile := &link.WithFile{Message: new(linkpb.Done)}
		if err := s.daemon.Call(context.Background(), &linkpb.OpenCgroupJoinFile{Id: c.id, Index: index}, joinFile); err != nil {
			c.closeJoinFiles()
			_, _ = c.end(false)
			return nil, wire.Errorf(eipv1.ErrorType_COMMAND_START_FAILED, "cannot open the command's cgroup: %v", err)
		}
		c.joinFiles = append(c.joinFiles, joinFile.File)
	}
	return c, nil
}

func (c *commandCgroup) closeJoinFiles() {
	for _, joinFile := range c.joinFiles {
		_ = joinFile.Close()
	}
	c.joinFiles = nil
}

// end gives the cgroup up, and returns the limit that stopped the command, if any.
func (c *commandCgroup) end(exited bool) (eipv1.Limit_Enum, error) {
	if c == nil {
		return eipv1.Limit_UNSPECIFIED, nil
	}
	var ended linkpb.CgroupEnded
	err := c.daemon.Call(context.Background(), &linkpb.EndCgroup{Id: c.id, Exited: exited}, &ended)
	if ended.GetSurvivors() {
		err = errors.New("the command's cgroup is not empty")
	}
	return ended.GetLimit(), err
}

// A sessionClock is the wall time of a Session, which runs from its first command.
type sessionClock struct {
	started  sync.Once
	deadline time.Time
}

// fitWallTime shortens a command's wall time to what its Session has left.
func (s *Service) fitWallTime(p *plan) error {
	const longest = 1 << 42 // in milliseconds: over a century, and still a Duration
	ms := s.setup.GetLimits().GetSession().GetWallTimeMs()
	if ms == 0 {
		return nil
	}
	left := time.Duration(min(ms, longest)) * time.Millisecond
	first := false
	s.clock.started.Do(func() {
		first, s.clock.deadline = true, time.Now().Add(left)
		time.AfterFunc(left, s.endRemaining)
	})
	if !first {
		left = time.Until(s.clock.deadline)
	}
	if left <= 0 {
		return wire.Errorf(eipv1.ErrorType_COMMAND_START_FAILED, "the Session has used up its wall_time_ms of %d: open a new Session", ms)
	}
	p.wallTime = min(p.wallTime, left)
	return nil
}

// endRemaining runs when the Session's wall time is over.
// It lets the running commands time out by themselves, so that their statuses name the cause, and then kills every other process.
func (s *Service) endRemaining() {
	var running []*command
	s.starting.Lock()
	s.table.eachRunning(func(c *command) { running = append(running, c) })
	s.starting.Unlock()
	for _, c := range running {
		<-c.done
	}
	s.reaper.KillGroupsOfTheDead()
	_ = s.signaller.killEverything(s.reaper.Childless) // Service.Close tries again, and reports the error
}
