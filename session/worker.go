package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/cgroup"
	"a13n-sandbox/session/internal/confine"
	"a13n-sandbox/session/internal/lift"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/internal/proctree"
	"a13n-sandbox/session/internal/reaper"
	"a13n-sandbox/session/internal/shortage"
	"a13n-sandbox/session/internal/threads"
)

const (
	// workerPatience bounds a worker's set-up, and other work that has no deadline of its own.
	workerPatience = 30 * time.Second
	// maxWorkerCalls is far above what a worker's commands can have in flight.
	maxWorkerCalls = 1 << 14
)

// A starter holds what a Device's workers share.
type starter struct {
	deviceID   string
	options    *Options
	generation uint64
	log        *zap.Logger

	reaper    *reaper.Reaper
	sweeper   *sweeper
	lender    *lender
	jailer    *jailer
	lifter    *lift.Lifter
	cgroups   func() *cgroup.Machine
	reserving sync.Once // reserves threads when the first worker starts, before commands can use up the process limit
}

// A worker is the daemon's handle on one worker process. Nothing that the process sends is trusted.
type worker struct {
	starter    *starter
	link       *link.Link
	borrower   *borrower
	limiter    *limiter
	process    *child
	ready      *linkpb.Ready
	isConfined bool
	// place is nil unless the worker is confined, and its Session takes companions.
	place *place
	// renames is nil unless the worker's seccomp filter reports renames to the daemon.
	renames *lift.Watch
	layers  layerDirectory

	// gone is closed when the link closes, by stop or because the worker died.
	gone chan struct{}
	// isLost is set before a call returns that has found the link closed, which can be before gone is.
	isLost atomic.Bool
	stop   func() error
}

func errUnprepared(cause error) error {
	return wire.Errorf(shortage.BusyOr(eipv1.ErrorType_UNSUPPORTED, cause), "cannot prepare the Session: %v", cause)
}

// startWorker returns a worker that has given up the daemon's rights.
func (v *starter) startWorker(ctx context.Context, spec workerSpec) (*worker, error) {
	setup, err := v.jailer.setupFor(spec)
	if err != nil {
		return nil, errUnprepared(err)
	}
	setup.DeviceId, setup.Generation = v.deviceID, v.generation
	layers, err := placeLayers(setup.GetJail(), v.options.SpoolDirectory)
	if err != nil {
		return nil, errUnprepared(err)
	}
	w, err := v.launch(setup, spec.joined)
	if err != nil {
		_ = layers.remove() // it is empty, and goes with the runtime directory at the latest
	}
	if remedy := confine.Remedy(err); remedy != "" && setup.GetJail() != nil {
		return nil, wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "cannot make the Session's namespaces: %v; %s", err, remedy)
	} else if err != nil {
		if errors.Is(err, unix.EAGAIN) {
			err = fmt.Errorf("%w (the limit on processes is reached)", err)
		}
		return nil, wire.Errorf(eipv1.ErrorType_BUSY, "cannot start a worker process: %v", err)
	}
	w.layers, w.isConfined = layers, setup.GetJail() != nil
	v.reserving.Do(func() { go threads.Reserve(64, 8) })
	w.borrower, setup.Limits.Allowances = v.lender.open(w.link)
	if spec.primaryLimiter != nil {
		w.limiter = spec.primaryLimiter.share()
	} else {
		w.limiter = newLimiter(v.cgroups(), v.options, spec.boundary)
	}
	go w.serve(spec)

	spool, err := openSpool(v.options.SpoolDirectory)
	if err == nil {
		err = w.link.Call(ctx, &link.WithFile{Message: setup, File: spool}, w.ready)
	}
	if err == nil && w.ready.GetHasListener() {
		err = w.watchRenames(ctx)
	}
	if err == nil && spec.takesCompanions && setup.GetJail() != nil {
		err = w.holdPlace(ctx, setup.GetJail())
	}
	if errors.Is(err, link.ErrNotSent) || errors.Is(err, link.ErrLost) {
		err = wire.Errorf(eipv1.ErrorType_BUSY, "the worker process died as it started, as one does at a limit on processes or memory: see the daemon's log")
	}
	if err != nil {
		return nil, errors.Join(wordLinkError(err), w.stop())
	}
	w.borrower.join()
	return w, nil
}

func (v *starter) launch(setup *linkpb.Setup, joined *place) (*worker, error) {
	ours, theirs, err := link.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	// A worker's largest message is a response with its previews.
	const margin = 1 << 20
	l, err := link.New(ours, link.Limits{MessageBytes: v.options.Limits.ResponseBytes + margin, Calls: maxWorkerCalls})
	if err != nil {
		return nil, err
	}
	process, err := spawnWorker(v.reaper, theirs, setup, joined)
	if err != nil {
		l.Close()
		return nil, err
	}
	w := &worker{starter: v, link: l, process: process, ready: new(linkpb.Ready), gone: make(chan struct{})}
	w.stop = sync.OnceValue(w.end)
	return w, nil
}

func (w *worker) serve(spec workerSpec) {
	defer close(w.gone)
	h := link.Handlers{}
	link.Handle(h, w.borrower.lease)
	link.Listen(h, w.borrower.giveBack)
	link.HandleWithFile(h, w.signalProcess)
	link.Handle(h, w.limiter.start)
	link.Handle(h, w.limiter.openJoinFile)
	link.Handle(h, w.limiter.end)
	link.Listen(h, func(notice *linkpb.CommandForgotten) { spec.commandForgotten(notice.GetOperationId()) })
	if spec.ended != nil {
		link.Handle(h, func(_ context.Context, end *linkpb.ProcessEnded) (*linkpb.Done, error) {
			spec.ended(end.GetCommand(), &eipv1.ProcessInfo{Handle: end.GetHandle(), SessionId: spec.sessionID, Status: end.GetStatus()})
			return new(linkpb.Done), nil
		})
	}
	w.link.SetHandlers(h)
	if err := w.link.Serve(); err != nil {
		w.starter.log.Warn("a worker broke its link", zap.Error(err))
	}
}

func (w *worker) watchRenames(ctx context.Context) (err error) {
	answer := &link.WithFile{Message: new(linkpb.Done)}
	if err = w.link.Call(ctx, new(linkpb.TakeListener), answer); err == nil {
		w.renames, err = w.starter.lifter.Watch(answer.File)
	}
	return err
}

// holdPlace gets the handles of the worker's namespaces and root. It must run before any command has, while
// the worker can still be trusted. The daemon cannot open them itself: the worker forbids inspection.
func (w *worker) holdPlace(ctx context.Context, jail *linkpb.Jail) (err error) {
	w.place = &place{jail: jail}
	w.place.handles, err = confine.TakeHandles(jail, func(path string) (*os.File, error) {
		answer := &link.WithFile{Message: new(linkpb.Done)}
		if err := w.call(ctx, &linkpb.OpenHandle{Path: path}, answer); err != nil {
			return nil, err
		}
		return answer.File, nil
	})
	jail.Joined, jail.Network, jail.Mounts, jail.Private = true, linkpb.Network_NETWORK_INHERITED, nil, nil
	return err
}

func (w *worker) signalProcess(_ context.Context, request *linkpb.SignalProcess, pidfd *os.File) (*linkpb.Done, error) {
	defer pidfd.Close()
	switch signal := unix.Signal(request.GetSignal()); signal {
	case unix.SIGINT, unix.SIGTERM, unix.SIGKILL:
		return new(linkpb.Done), proctree.SignalBelow(w.process.pid, pidfd, signal)
	default:
		return nil, fmt.Errorf("signal %d is not one that a Host can send", signal)
	}
}

// end kills the worker and all that it leaves, and waits until they are gone.
func (w *worker) end() error {
	defer w.borrower.close()
	defer w.place.close()
	err := w.process.kill()
	w.link.Close()
	<-w.gone
	w.link.Wait()
	w.renames.Settle()
	err = errors.Join(err, w.limiter.close())
	// The orphans of a confined worker stay in its PID namespace, and end with that.
	if !w.isConfined {
		err = errors.Join(err, w.starter.sweeper.sweep(w.process.started))
	}
	return errors.Join(err, w.layers.remove())
}

func (w *worker) isGone() bool {
	select {
	case <-w.gone:
		return true
	default:
		return false
	}
}

// call sends the worker a request, and turns a broken link into an EIP error.
func (w *worker) call(ctx context.Context, params, result proto.Message) error {
	err := w.link.Call(ctx, params, result)
	if errors.Is(err, link.ErrNotSent) || errors.Is(err, link.ErrLost) {
		w.isLost.Store(true)
	}
	return wordLinkError(err)
}

func wordLinkError(err error) error {
	switch {
	case errors.Is(err, link.ErrNotSent):
		return wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "the Session's worker process has ended: open a new Session")
	case errors.Is(err, link.ErrLost):
		return wire.Errorf(eipv1.ErrorType_UNKNOWN_OUTCOME,
			"the Session's worker process ended during the call, perhaps killed by a command: open a new Session")
	case errors.Is(err, link.ErrOverdue):
		return wire.Errorf(eipv1.ErrorType_UNKNOWN_OUTCOME, "the operation did not stop when asked, and may still take effect")
	case shortage.Is(err):
		return wire.Errorf(eipv1.ErrorType_BUSY, "%v", err)
	default:
		return err
	}
}

// openSpool returns a file with no name, so that not even a crash leaves one behind.
func openSpool(directory string) (*os.File, error) {
	file, err := os.OpenFile(directory, os.O_RDWR|unix.O_TMPFILE, 0o600)
	if err != nil {
		if file, err = os.CreateTemp(directory, "spool-"); err == nil {
			_ = os.Remove(file.Name())
		}
	}
	if err != nil {
		return nil, wire.Errorf(eipv1.ErrorType_PROVIDER_UNAVAILABLE, "cannot make a spool file in the runtime directory: %v", err)
	}
	return file, nil
}
