// Package process runs a Session's commands, and serves the shell, process and
// output methods.
package process

import (
	"context"
	"crypto/rand"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/internal/reaper"
	"a13n-sandbox/session/internal/threads"
	"a13n-sandbox/session/worker/internal/budget"
	"a13n-sandbox/session/worker/internal/output"
)

// A Daemon does for the worker what takes root, or a view of all Sessions.
type Daemon interface {
	budget.Lender
	// Signal signals a descendant that became root, and closes pidfd.
	Signal(pidfd *os.File, signal unix.Signal) error
	// Forget lets the ledger evict the operation that started a command.
	Forget(operation string)
	// Call makes any other call, such as those about cgroups.
	Call(ctx context.Context, params, result proto.Message) error
}

// A Service is one Session's commands. A process can have only one, since it treats every descendant as its own.
type Service struct {
	setup     *linkpb.Setup
	directory string
	planner   atomic.Pointer[planner]
	reaper    *reaper.Reaper
	signaller signaller
	table     *table
	store     *output.Store
	devNull   *os.File
	rank      *OOMRank
	daemon    Daemon
	clock     sessionClock
	// entering is held while a command starts in a Session with a process limit, so that two commands cannot both take the last free slot.
	entering sync.Mutex

	// reserving reserves threads at the first start, before commands can use up the process limit.
	reserving sync.Once

	// starting is held shared through each start, and guards closed.
	starting sync.RWMutex
	closed   bool
}

// New returns a Service whose commands start in dir and spill their output to spool.
func New(setup *linkpb.Setup, dir string, spool *os.File, rank *OOMRank, daemon Daemon) (*Service, error) {
	devNull, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	children, err := reaper.Start()
	if err != nil {
		return nil, err
	}
	limits := setup.GetLimits()
	t := &table{
		ttl:         time.Duration(limits.GetRecordTtlMs()) * time.Millisecond,
		forgotten:   daemon.Forget,
		byHandle:    map[string]*command{},
		byReference: map[string]*command{},
		running:     map[*command]struct{}{},
	}
	for resource, allowance := range limits.GetAllowances() {
		t.budgets = append(t.budgets, budget.New(linkpb.Resource(resource), allowance, daemon))
	}
	s := &Service{directory: dir,
		setup:     setup,
		reaper:    children,
		signaller: signaller{daemon.Signal},
		table:     t,
		store: output.NewStore(spool, t, output.Options{
			StreamBytes: limits.GetStreamBytes(), PreviewBytes: limits.GetPreviewBytes(), TotalBytes: limits.GetSession().GetOutputBytes(),
		}),
		devNull: devNull,
		rank:    rank,
		daemon:  daemon,
	}
	s.planner.Store(&planner{commands: setup.GetCommands(), dir: dir, maxWallTime: time.Duration(limits.GetWallTimeMs()) * time.Millisecond})
	return s, nil
}

// FixVariables replaces the variables that an egress policy gives every later command.
func (s *Service) FixVariables(_ context.Context, request *linkpb.FixedVariables) (*linkpb.Done, error) {
	next := *s.planner.Load()
	next.fixed, next.defaults = request.GetVariables(), request.GetDefaults()
	s.planner.Store(&next)
	return new(linkpb.Done), nil
}

// Close refuses further commands, and kills every descendant of this process.
// Their pumps and supervisors end with them.
func (s *Service) Close() error {
	s.starting.Lock()
	s.closed = true
	s.starting.Unlock()
	if s.reaper.Childless() {
		return nil
	}
	s.reaper.KillGroupsOfTheDead()
	// Kill whole groups first, so that no shell goes on to its next command.
	var killed []int
	s.table.eachRunning(func(c *command) {
		if !c.hasExited() {
			c.ending.Store(true)
			_ = unix.Kill(-c.pid, unix.SIGKILL)
			killed = append(killed, c.pid)
		}
	})
	awaitGroups(killed...)
	return s.signaller.killEverything(s.reaper.Childless)
}

// Reclaim makes room for another Session.
func (s *Service) Reclaim(_ context.Context, request *linkpb.Reclaim) (*linkpb.Done, error) {
	s.table.reclaim(request.GetResource(), request.GetAmount())
	return new(linkpb.Done), nil
}

// start runs a request, whose command the caller must then supervise.
// fed is closed once its initial input is in the pipe, or never will be.
func (s *Service) start(ctx context.Context, operation string, request *eipv1.CommandRequest) (c *command, fed <-chan struct{}, err error) {
	p, err := s.planner.Load().plan(request)
	if err != nil {
		return nil, nil, err
	}
	path, err := resolve(p, s.setup.GetCommands())
	if err != nil {
		return nil, nil, err
	}
	if err := s.table.reserve(); err != nil {
		return nil, nil, err
	}

	s.starting.RLock()
	defer s.starting.RUnlock()
	c = s.newCommand(operation, p)
	var started *child
	if err = s.mayStart(ctx); err == nil {
		err = s.fitWallTime(p)
	}
	if err == nil {
		started, err = s.spawn(path, p, c.reaped)
	}
	if err != nil {
		s.table.unreserve()
		return nil, nil, err
	}
	s.reserving.Do(func() { go threads.Reserve(4, 4) })
	return c, s.attend(c, started, p), nil
}

func (s *Service) mayStart(ctx context.Context) error {
	failure := wire.AsError(ctx.Err())
	if failure == nil && s.closed {
		failure = wire.Errorf(eipv1.ErrorType_CANCELLED, "the Session is closing")
	}
	if failure == nil {
		return nil
	}
	failure.Data.Receipt = &eipv1.Receipt{Stage: eipv1.ReceiptStage_ACCEPTED}
	return failure
}

// newCommand gives a command random names, so that none is reused after a restart.
func (s *Service) newCommand(operation string, p *plan) *command {
	id := rand.Text()
	c := &command{
		operation: operation,
		title:     p.title,
		note:      p.note,
		handle:    "process-" + id,
		stdout:    s.store.NewStream("stdout-"+id, p.tail),
		stderr:    s.store.NewStream("stderr-"+id, p.tail),
		started:   timestamppb.Now(),
		exited:    make(chan struct{}),
		stops:     make(chan eipv1.TerminationReason_Enum, 1),
		done:      make(chan struct{}),
	}
	c.keepBackground.Store(p.keepBackground)
	return c
}

// attend starts the goroutines of a running command, which end when it and its pipes do.
func (s *Service) attend(c *command, started *child, p *plan) <-chan struct{} {
	c.pid, c.cgroup, c.stdin = started.pid, started.cgroup, newInput(started.stdin, p.terminal != nil, p.stdinBytes)
	c.session, c.keeper, c.stdio = started.pid, started.keeper, started.stdio
	if c.keeper != nil {
		c.session = c.keeper.Session
	}
	fed := make(chan struct{})
	if len(p.initialStdin) == 0 {
		close(fed)
	} else {
		finish := c.stdin.feed(p.initialStdin, p.keepStdinOpen)
		go func() {
			defer close(fed)
			finish()
		}()
	}
	s.table.add(c)

	lost := func() { c.stop(eipv1.TerminationReason_OUTPUT_LIMIT) }
	c.wallTime, c.pumps = p.wallTime, []*output.Pump{output.NewPump(c.stdout, started.stdout, lost)}
	if started.stderr != nil {
		c.pumps = append(c.pumps, output.NewPump(c.stderr, started.stderr, lost))
	} else {
		c.stderr.Complete()
	}
	for _, pump := range c.pumps {
		go pump.Run()
	}
	return fed
}

// supervise returns when c is done.
func (s *Service) supervise(c *command) { s.table.finish(c, c.supervise(s.signaller)) }

func (s *Service) describe(c *command) *eipv1.ProcessInfo {
	// Read the status before the output: a finished status must come with complete streams.
	status := c.status()
	return &eipv1.ProcessInfo{
		Handle:     c.handle,
		DeviceId:   s.setup.GetDeviceId(),
		SessionId:  s.setup.GetSessionId(),
		Generation: s.setup.GetGeneration(),
		Status:     status,
		StdinOpen:  c.stdin.open.Load(),
		Output:     c.output(),
		Pid:        uint32(c.pid),
	}
}
