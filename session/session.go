package session

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"a13n-sandbox/identity"
	"a13n-sandbox/proto/cgroupfs"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/ledger"
	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/internal/quota"
	"a13n-sandbox/session/transfer"
)

// closePatience is how long a close waits for operations to stop, and for a commit to finish.
const closePatience = 3 * time.Second

// Reserved request slots, outside the ordinary count.
const (
	releaseSlots   = 8
	keepaliveSlots = 2
)

// A Spec is what a Host asked of one Session.
type Spec struct {
	WorkingDirectory string
	Commands         bool
	Boundary         Boundary
	// Policy is set exactly when the Boundary's network is controlled.
	Policy *eipv1.EgressPolicy
	Witnesses
	// Ended, if set, is called when a background command ends. The Command that it gets has no script or arguments.
	Ended func(*eipv1.Command, *eipv1.ProcessInfo)

	// TakesCompanions lets the Session be another's Primary.
	TakesCompanions bool
	// Primary, if set, makes the new Session a companion of it. A companion has no WorkingDirectory or Policy of its own.
	Primary *Session
}

// A Session is a worker and all that the daemon remembers for it.
type Session struct {
	id         string
	supervisor *Supervisor
	worker     *worker
	network    *network          // nil unless controlled
	primary    *Session          // nil unless this is a companion
	account    *identity.Account // nil if it is the daemon's own
	commands   bool
	shells     []Shell
	ledger     *ledger.Ledger
	transfers  *transfer.Table
	readings   readings
	// lanes are the request slots, by eipv1.Lane.
	lanes          [3]*quota.Pool
	transferQuotas transfer.Quotas
	close          func() error
	pause          pause
	companions     companions

	mu      sync.Mutex
	closing bool
	// running counts ledger operations, and grows only while not closing.
	running sync.WaitGroup
}

// Open starts a Session, which the caller must close, also after its worker is Gone.
func (v *Supervisor) Open(ctx context.Context, spec Spec) (*Session, error) {
	limits := v.options.Limits
	if !v.sessions.Take(1) {
		return nil, wire.Errorf(eipv1.ErrorType_BUSY, "max_sessions is %d, and all are open: close one", limits.Sessions)
	}
	s := &Session{id: "session-" + rand.Text(), supervisor: v, commands: spec.Commands, ledger: v.ledgers.NewLedger()}
	if spec.Commands {
		s.shells = v.options.Commands.shells()
	}
	if err := s.start(ctx, spec); err != nil {
		v.sessions.Give(1)
		return nil, err
	}

	s.lanes = [...]*quota.Pool{
		eipv1.Lane_UNSPECIFIED: v.operations.Child(limits.Operations.Session),
		eipv1.Lane_RELEASE:     quota.New(releaseSlots),
		eipv1.Lane_KEEPALIVE:   quota.New(keepaliveSlots),
	}
	s.transferQuotas = transfer.Quotas{
		Transfers:     v.transfers.Child(limits.Transfers.Session),
		Streams:       v.streams.Child(limits.Streams.Session),
		Records:       v.transferRecords.Child(limits.TransferRecords.Session),
		StagedBytes:   v.stagedBytes.Child(limits.StagedBytes.Session),
		StagedObjects: v.stagedObjects.Child(limits.StagedObjects.Session),
	}
	s.transfers = transfer.NewTable(sessionFiles{workerFiles{s.worker}, &s.readings}, transfer.Limits{
		FileBytes:     limits.FileBytes,
		TransferBytes: limits.StagedBytes.Session,
		Duration:      limits.TransferDuration,
		Idle:          limits.TransferIdle,
		RecordTTL:     limits.TransferRecordTTL,
	}, s.transferQuotas)
	s.close = sync.OnceValue(s.tearDown)
	if s.primary != nil {
		if err := s.primary.companions.add(s.worker, s.Close); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	v.history.Resume(ctx) // before any command of s can run
	return s, nil
}

// start brings up the worker and, if there is a policy, the network.
func (s *Session) start(ctx context.Context, spec Spec) (err error) {
	ctx, cancel := context.WithTimeout(ctx, workerPatience)
	defer cancel()
	if spec.Boundary, err = s.supervisor.withAccount(spec.Boundary); err != nil {
		return errUnprepared(err)
	}
	s.account = spec.Boundary.account
	wanted := workerSpec{
		sessionID: s.id, workingDirectory: spec.WorkingDirectory, boundary: spec.Boundary, commands: spec.Commands, shells: s.shells,
		takesCompanions: spec.TakesCompanions, commandForgotten: s.ledger.Release, ended: spec.Ended,
	}
	if spec.Primary != nil {
		return s.startCompanion(ctx, spec.Primary, wanted)
	}
	if spec.Policy == nil {
		s.worker, err = s.supervisor.workers.startWorker(ctx, wanted)
		return err
	}
	if s.network, err = s.supervisor.gateways.newNetwork(s.id, spec.Policy, spec.Witnesses); err != nil {
		return err
	}
	wanted.trustFiles = s.network.TrustFiles()
	if s.worker, err = s.supervisor.workers.startWorker(ctx, wanted); err != nil {
		return err
	}
	if err := s.network.connect(ctx, s.worker); err != nil {
		return errors.Join(err, s.worker.stop())
	}
	return nil
}

// startCompanion starts the worker of s with the working directory and the secret placeholders of primary.
func (s *Session) startCompanion(ctx context.Context, primary *Session, wanted workerSpec) (err error) {
	s.primary, s.network = primary, primary.network
	wanted.workingDirectory, wanted.primaryLimiter, wanted.joined = primary.WorkingDirectory(), primary.worker.limiter, primary.worker.place
	if s.worker, err = s.supervisor.workers.startWorker(ctx, wanted); err != nil || s.network == nil {
		return err
	}
	if err := s.network.admit(ctx, s.worker); err != nil {
		return errors.Join(err, s.worker.stop())
	}
	return nil
}

// Egress returns the policy in force, without its secrets' values, or nil if there is none.
func (s *Session) Egress() *eipv1.EgressStatus {
	if s.network == nil {
		return nil
	}
	return s.network.Status()
}

// ID names the Session.
func (s *Session) ID() string { return s.id }

// WorkingDirectory returns where commands start, with links resolved.
func (s *Session) WorkingDirectory() string { return s.worker.ready.GetWorkingDirectory() }

// ShellProfiles describes the shells that scripts can name.
func (s *Session) ShellProfiles() []*eipv1.ShellProfile { return describeShells(s.shells) }

// ExecutionFeatures tells which signals and limits the Session's commands can have.
func (s *Session) ExecutionFeatures() *eipv1.ExecutionFeatures {
	offers := func(r cgroupfs.Resource) bool { return s.commands && s.worker.limiter.lack(r) == nil }
	return &eipv1.ExecutionFeatures{
		ProcessCountLimit: offers(cgroupfs.Processes),
		MemoryBytesLimit:  offers(cgroupfs.Memory),
		CpuTimeLimit:      offers(cgroupfs.CPUTime),
		SignalInterrupt:   s.commands,
		SignalTerminate:   s.commands,
	}
}

// HasAccountOf reports whether s runs as the account of b, which is from [Supervisor.WithUser].
func (s *Session) HasAccountOf(b Boundary) bool { return s.account.Equal(b.account) }

// Transfers returns the table in which carriers attach transfers.
func (s *Session) Transfers() *transfer.Table { return s.transfers }

// Gone is closed when the worker has gone, whether by Close or because something killed it.
func (s *Session) Gone() <-chan struct{} { return s.worker.gone }

// IsLost reports whether a call has failed because the worker has gone.
func (s *Session) IsLost() bool { return s.worker.isLost.Load() }

// Close ends every operation, transfer and process of the Session, and returns
// when they are gone. Every caller gets the first one's result.
func (s *Session) Close() error { return s.close() }

func (s *Session) tearDown() error {
	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()
	if s.primary == nil {
		_ = s.pause.set(context.Background(), false, nil) // thawing cannot fail
	}
	s.transfers.Close()
	companionsErr := s.companions.close()

	// Ask the worker to shut down first, so that operations can report how they ended.
	// Whatever it does, it and its remaining processes are then killed.
	s.supervisor.windingDown <- struct{}{}
	woundDown := make(chan struct{})
	go func() {
		defer close(woundDown)
		_ = s.worker.call(context.Background(), new(linkpb.Shutdown), new(linkpb.Done))
		s.ledger.Close()
		s.running.Wait()
		s.transfers.Wait()
	}()
	select {
	case <-woundDown:
	case <-time.After(closePatience):
		s.supervisor.log.Warn("a Session did not wind down in time", zap.String("session", s.id))
	}
	<-s.supervisor.windingDown
	if s.primary == nil && s.network != nil {
		s.network.gateway.close()
	}
	err := errors.Join(companionsErr, s.worker.stop())
	<-woundDown
	if s.primary != nil {
		s.primary.companions.remove(s.worker)
	}

	s.transferQuotas.Records.Close()
	s.supervisor.sessions.Give(1)
	if err != nil {
		return wire.Errorf(eipv1.ErrorType_INTERNAL_ERROR, "the Session is closed, but its cleanup is unfinished: %v", err)
	}
	return nil
}
