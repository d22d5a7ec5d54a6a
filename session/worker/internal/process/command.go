package process

import (
	"container/list"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/worker/internal/output"
	"a13n-sandbox/session/worker/internal/process/filter"
	"a13n-sandbox/session/worker/internal/process/fork"
)

// drainTime is how long the pipes may stay open once the command and its filters have ended.
const drainTime = 250 * time.Millisecond

// A command is one started request, from its exec until the last of its handle
// and outputs is released.
type command struct {
	operation, handle, title string
	// note is the text that the Host attached to the command.
	note           string
	stdout, stderr *output.Stream
	// keepBackground is cleared by a request to terminate.
	keepBackground atomic.Bool

	pid     int
	session int // the keeper's PID, or else pid
	keeper  *fork.Keeper
	stdio   [3]filter.File
	// ending is set once signals can no longer change anything.
	ending   atomic.Bool
	wallTime time.Duration
	pumps    []*output.Pump
	cgroup   *commandCgroup
	stdin    *input
	started  *timestamppb.Timestamp
	exited   chan struct{}
	exit     unix.WaitStatus                   // valid after exited
	stops    chan eipv1.TerminationReason_Enum // keeps the first reason only

	// done is closed when the group is gone and both streams are complete.
	done  chan struct{}
	final *eipv1.ProcessStatus // valid after done

	// These belong to the table, under its lock.
	parts   int // how many of the handle and the outputs are held
	lastUse time.Time
	idle    *list.Element // nil while the command runs
}

// stop asks for the command to be killed, and does not wait.
func (c *command) stop(reason eipv1.TerminationReason_Enum) {
	select {
	case c.stops <- reason:
	default:
	}
}

func (c *command) reaped(status unix.WaitStatus) {
	c.exit = status
	close(c.exited)
}

func (c *command) hasExited() bool { return isClosed(c.exited) }

func isClosed(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}

func (c *command) status() *eipv1.ProcessStatus {
	if isClosed(c.done) {
		return c.final
	}
	return &eipv1.ProcessStatus{Phase: eipv1.Phase_RUNNING, Cleanup: eipv1.Cleanup_PENDING, StartedAt: c.started}
}

func (c *command) output() *eipv1.ProcessOutput {
	return &eipv1.ProcessOutput{Stdout: c.stdout.Info(), Stderr: c.stderr.Info()}
}

// loss returns why some of the command's output was not kept, or nil. It ignores a pipe that the command's own processes left open.
func (c *command) loss() error {
	for _, stream := range []*output.Stream{c.stdout, c.stderr} {
		if err := stream.Loss(); err != nil && !errors.Is(err, output.ErrStillOpen) {
			return err
		}
	}
	return nil
}

// supervise waits for the command to end or be stopped, cleans up after it, and
// returns its last status.
func (c *command) supervise(s signaller) *eipv1.ProcessStatus {
	timer := time.NewTimer(c.wallTime)
	defer timer.Stop()
	var stop *eipv1.ProcessStatus
	select {
	case <-c.exited:
	case reason := <-c.stops:
		stop = statusOfStop(reason)
	case <-timer.C:
		stop = statusOfLimit(eipv1.Limit_WALL_TIME)
	}
	if stop == nil {
		stop = c.awaitFilters(s, timer.C)
	} else if c.hasExited() { // it exited just before the stop, so it keeps its exit code
		stop = nil
	}
	c.ending.Store(true)
	status, survivor := c.end(s, stop)
	c.keeper.Close()
	ended := timestamppb.Now()
	c.stdin.close()
	c.drain()

	// Report lost output even if the command has exited, since it may have done so before the loss was seen.
	if loss := c.loss(); errors.Is(loss, output.ErrLimit) {
		status = statusOfLimit(eipv1.Limit_OUTPUT)
	} else if loss != nil {
		status = statusOfStop(eipv1.TerminationReason_BACKEND_LOST)
	}
	status.StartedAt, status.EndedAt, status.Cleanup = c.started, ended, eipv1.Cleanup_COMPLETE
	if survivor != nil {
		status.Cleanup = eipv1.Cleanup_FAILED
	}
	return status
}

// drain returns when both streams are complete.
func (c *command) drain() {
	if isClosed(c.stdout.Completed()) && isClosed(c.stderr.Completed()) {
		return // without the timer, which would wake a thread
	}
	cut := time.AfterFunc(drainTime, func() {
		for _, pump := range c.pumps {
			pump.Cut()
		}
	})
	defer cut.Stop()
	<-c.stdout.Completed()
	<-c.stderr.Completed()
}

// end kills what is left of the command, and returns how it ended: as stop says, or by itself if that is nil.
func (c *command) end(s signaller, stop *eipv1.ProcessStatus) (status *eipv1.ProcessStatus, survivor error) {
	var limit eipv1.Limit_Enum
	var cgroupErr error
	if stop == nil {
		if status = statusOfExit(c.exit); !c.keepBackground.Load() {
			survivor = s.killGroup(c.pid)
		}
		limit, cgroupErr = c.cgroup.end(true)
	} else {
		limit, cgroupErr = c.cgroup.end(false)
		status, survivor = stop, c.kill(s)
	}
	// The limit overrides the exit status: a shell may exit after a refused fork before the daemon can kill it.
	if limit != eipv1.Limit_UNSPECIFIED {
		status = statusOfLimit(limit)
	}
	return status, errors.Join(survivor, cgroupErr)
}

func (c *command) kill(s signaller) error {
	if err := s.killFamily(c.pid, c.session); err != nil {
		return err
	}
	select {
	case <-c.exited:
		return nil
	case <-time.After(killPatience):
		return errors.New("the process was not reaped")
	}
}

func statusOfExit(exit unix.WaitStatus) *eipv1.ProcessStatus {
	if exit.Exited() {
		return &eipv1.ProcessStatus{
			Phase: eipv1.Phase_EXITED, TerminationReason: eipv1.TerminationReason_EXIT, ExitCode: new(int32(exit.ExitStatus())),
		}
	}
	status := &eipv1.ProcessStatus{Phase: eipv1.Phase_SIGNALED, TerminationReason: eipv1.TerminationReason_SIGNAL, SignalNumber: uint32(exit.Signal())}
	switch exit.Signal() {
	case unix.SIGINT:
		status.Signal = eipv1.Signal_INTERRUPT
	case unix.SIGTERM:
		status.Signal = eipv1.Signal_TERMINATE
	case unix.SIGKILL:
		status.Signal = eipv1.Signal_KILL
	}
	return status
}

// statusOfLimit keeps to the phases and reasons that every client knows.
func statusOfLimit(limit eipv1.Limit_Enum) *eipv1.ProcessStatus {
	reason := eipv1.TerminationReason_SIGNAL
	switch limit {
	case eipv1.Limit_WALL_TIME:
		reason = eipv1.TerminationReason_TIMEOUT
	case eipv1.Limit_OUTPUT:
		reason = eipv1.TerminationReason_OUTPUT_LIMIT
	}
	status := statusOfStop(reason)
	status.Limit = limit
	return status
}

func statusOfStop(reason eipv1.TerminationReason_Enum) *eipv1.ProcessStatus {
	status := &eipv1.ProcessStatus{Phase: eipv1.Phase_FAILED, TerminationReason: reason}
	switch reason {
	case eipv1.TerminationReason_SIGNAL:
		status.Phase, status.Signal, status.SignalNumber = eipv1.Phase_SIGNALED, eipv1.Signal_KILL, uint32(unix.SIGKILL)
	case eipv1.TerminationReason_TIMEOUT:
		status.Phase = eipv1.Phase_TIMED_OUT
	case eipv1.TerminationReason_CANCELLED:
		status.Phase = eipv1.Phase_CANCELLED
	}
	return status
}
