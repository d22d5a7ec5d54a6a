//go:build linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/procfs"
)

// errWrong marks a result that no fault excuses.
var errWrong = errors.New("wrong result")

// A player keeps one Session at work, and opens another when that one ends.
type player struct {
	*client.Session
	daemon *daemon
	line   *line
	random *rand.Rand
	// home is in the workspace, and local is the Host's.
	home, local string
	// oldest keeps its first Session throughout. controlled ones have an egress policy.
	oldest, controlled bool

	device *client.Device // that the Session is attached to
	// isBetween is set from the start of a close or an open until an open has succeeded. After a cut the Session may or may not exist.
	isBetween bool
	// canary runs for as long as the Session lasts.
	canary       harness.Nap
	canaryHandle string
	// versions are the digests that the uploaded file may have.
	versions []string
	// journal is what the journal file must hold, and pending the append that may or may not be in it.
	journal string
	pending *eipv1.ShellExecParams

	mu     sync.Mutex
	worker *os.Process // nil while no signal may be sent
	killed bool
	// gateway is nil until it has served. isOffline says that it has been killed.
	gateway   *os.Process
	isOffline bool
}

func (d *daemon) openPlayers(count int, random *rand.Rand) (players []*player) {
	for i := range count {
		p := &player{
			daemon: d, line: d.lines[i%len(d.lines)], random: rand.New(rand.NewPCG(random.Uint64(), 0)),
			home: harness.Directory(d.t), local: d.t.TempDir(), oldest: i == 0, controlled: d.egress && i%3 != 2,
		}
		require.NoError(d.t, p.open(harness.Context(d.t)))
		players = append(players, p)
	}
	return players
}

// warmUp does each task once, for all that is set up on first use.
func (d *daemon) warmUp(random *rand.Rand) *player {
	p := d.openPlayers(1, random)[0]
	for _, task := range tasks {
		require.NoError(d.t, task.do(p, harness.Context(d.t)), task.name)
	}
	return p
}

func (p *player) play(run context.Context) {
	for pause(run, p.random, 300*time.Millisecond) {
		task := tasks[p.random.IntN(len(tasks))]
		if err := patiently(func(ctx context.Context) error { return p.attempt(ctx, task) }); err != nil {
			p.daemon.t.Errorf("%s, in %s: %v", task.name, p.Descriptor().GetSessionId(), err)
			return
		}
	}
}

// patiently turns a hang into an error that no fault excuses.
func patiently(do func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer time.AfterFunc(harness.Patience, cancel).Stop()
	err := do(ctx)
	if ctx.Err() != nil {
		return errors.Join(fmt.Errorf("no answer in %s", harness.Patience), err)
	}
	return err
}

// attempt does a task. It may fail only if this Session's worker was killed, or its connection cut.
func (p *player) attempt(ctx context.Context, task task) error {
	if err := p.recover(ctx); err != nil {
		return fmt.Errorf("recover: %w", err)
	}
	began := time.Now()
	err := task.do(p, ctx)
	if err != nil && !p.excuses(err) {
		return err
	}
	p.daemon.tally.task(task.name, time.Since(began), err)
	return nil
}

func (p *player) excuses(err error) bool {
	switch {
	case errors.Is(err, errWrong), wire.TypeOf(err) == eipv1.ErrorType_INTERNAL_ERROR:
		return false
	case p.wasKilled() && wire.TypeOf(err) != eipv1.ErrorType_UNSPECIFIED:
		return true
	default:
		return !p.line.carries(p.device)
	}
}

// recover does what a Host would after a fault.
func (p *player) recover(ctx context.Context) error {
	for {
		var err error
		switch {
		case p.isBetween:
			err = p.open(ctx)
		case p.wasKilled():
			if err := p.awaitEnd(ctx); err != nil {
				return err
			}
			err = p.open(ctx)
		case !p.line.carries(p.device):
			err = p.attach(ctx)
		default:
			return nil
		}
		if err != nil && !p.excuses(err) {
			return err
		}
	}
}

// name lets the Host find a Session whose open, attach or close has gone unanswered.
func (p *player) name() string { return filepath.Base(p.home) }

// leave keeps the faults from a Session that is ending. A kill that came before it still excuses the close.
func (p *player) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isBetween, p.worker, p.gateway, p.isOffline = true, nil, nil, false
}

func (p *player) open(ctx context.Context) error {
	p.leave()
	p.mu.Lock()
	p.killed = false
	p.mu.Unlock()
	err := p.line.use(ctx, func(device *client.Device) error {
		p.device = device
		for {
			if err := p.discard(ctx); err != nil {
				return err
			}
			// An open that was cut may have taken the name only now.
			if err := p.openAnew(ctx); wire.TypeOf(err) != eipv1.ErrorType_CONFLICT {
				return err
			}
		}
	})
	if err != nil {
		return err
	}
	p.daemon.tally.opened()
	p.isBetween = false
	return until(ctx, p.findWorker)
}

// discard closes the Session that a cut has left, if any, and checks that its commands end.
func (p *player) discard(ctx context.Context) error {
	err := p.takeOver(ctx)
	if err == nil {
		err = p.Close(ctx)
	}
	if kind := wire.TypeOf(err); err != nil && kind != eipv1.ErrorType_NOT_FOUND_OR_DENIED && kind != eipv1.ErrorType_NOT_INITIALIZED {
		return err
	}
	return until(ctx, func() bool { return p.canary == "" || p.canary.Count() == 0 })
}

func (p *player) openAnew(ctx context.Context) error {
	configuration := &eipv1.SessionConfiguration{Name: p.name(), WorkingDirectory: p.home}
	if p.controlled {
		configuration.Egress, configuration.EgressMode = p.policy(), eipv1.EgressMode_CONTROLLED
	}
	// A second argument makes the nap outlast a soak too.
	p.canary, p.pending, p.journal = harness.NewNap()+" 1d", nil, ""
	if err := os.RemoveAll(p.path("journal")); err != nil {
		return err
	}
	var session *client.Session
	if err := p.exposed(openCut, func() (err error) {
		session, err = p.device.OpenSession(ctx, client.SessionOptions{Configuration: configuration})
		return err
	}); err != nil {
		return err
	}
	p.Session = session
	started, err := p.ProcessStart(ctx, &eipv1.ProcessStartParams{Request: harness.Sh("exec " + string(p.canary))})
	p.canaryHandle = started.GetProcess().GetHandle()
	return err
}

// takeOver attaches the Session of the player's name. It asks for the owner epoch, which an attach that was cut may have raised, or may yet.
func (p *player) takeOver(ctx context.Context) error {
	for {
		found, err := p.device.SessionFind(ctx, &eipv1.SessionFindParams{Name: p.name()})
		if err != nil {
			return err
		}
		session, err := p.device.AttachSession(ctx, found.GetSession())
		if err == nil {
			p.Session = session
		}
		if wire.TypeOf(err) != eipv1.ErrorType_CONFLICT {
			return err
		}
	}
}

// findWorker knows it as the canary's parent.
func (p *player) findWorker() bool {
	family := procfs.Descendants(p.daemon.Cmd.Process.Pid)
	at := slices.IndexFunc(family, func(process procfs.Process) bool { return process.CommandLine == string(p.canary) })
	if at < 0 {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.worker, _ = os.FindProcess(family[at].Parent) // which never fails on Linux
	return true
}

func (p *player) signalWorker(signal syscall.Signal) (sent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.worker == nil || p.killed {
		return false
	}
	p.killed = signal == syscall.SIGKILL
	return p.worker.Signal(signal) == nil
}

func (p *player) wasKilled() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.killed
}

// awaitEnd checks that the Session ends with its worker, and leaves no command.
func (p *player) awaitEnd(ctx context.Context) error {
	return until(ctx, func() bool {
		_, err := p.device.JoinSession(p.Descriptor()).FileStat(ctx, &eipv1.FileStatParams{Path: "/"})
		return (wire.TypeOf(err) == eipv1.ErrorType_NOT_INITIALIZED || !p.line.carries(p.device)) && p.canary.Count() == 0
	})
}

// attach takes the Session up on a new connection, and ends the commands that the last task left.
func (p *player) attach(ctx context.Context) error {
	return p.line.use(ctx, func(device *client.Device) error {
		p.device = device
		if err := p.exposed(attachCut, func() error { return p.takeOver(ctx) }); err != nil {
			return err
		}
		if err := p.settleJournal(ctx); err != nil {
			return err
		}
		listed, err := p.ProcessList(ctx, &eipv1.ProcessListParams{})
		for _, process := range listed.GetProcesses() {
			if process.GetHandle() != p.canaryHandle {
				_, killErr := p.ProcessKill(ctx, &eipv1.ProcessKillParams{Handle: process.GetHandle()})
				if wire.TypeOf(killErr) != eipv1.ErrorType_NOT_FOUND_OR_DENIED {
					err = errors.Join(err, killErr)
				}
			}
		}
		return err
	})
}

// finish checks that the Session is whole once the faults are over.
func (p *player) finish() error {
	return patiently(func(ctx context.Context) error {
		if err := p.recover(ctx); err != nil {
			return err
		}
		return errors.Join(p.checkCanary(ctx), p.appendOnce(ctx), p.transfer(ctx))
	})
}

func (p *player) close() error { return patiently(p.closeWithin) }

// closeWithin checks that no command is left when the answer comes.
func (p *player) closeWithin(ctx context.Context) error {
	err := p.line.use(ctx, func(device *client.Device) error {
		if device != p.device {
			return client.ErrDisconnected
		}
		p.leave()
		return p.exposed(closeCut, func() error { return p.Close(ctx) })
	})
	if err != nil {
		return err
	}
	return expect("commands of a closed Session", p.canary.Count(), 0)
}

func until(ctx context.Context, reached func() bool) error {
	for ctx.Err() == nil && !reached() {
		time.Sleep(50 * time.Millisecond)
	}
	return ctx.Err()
}

func expect[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%w: %s: got %.200q, want %.200q", errWrong, what, fmt.Sprint(got), fmt.Sprint(want))
	}
	return nil
}
