// Package daemon is the Device: its table of Sessions, and the one dispatcher
// to which every carrier hands its calls.
package daemon

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"a13n-sandbox/daemon/approval"
	"a13n-sandbox/daemon/internal/hostinfo"
	"a13n-sandbox/daemon/internal/state"
	"a13n-sandbox/daemon/internal/trim"
	"a13n-sandbox/daemon/metrics"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session"
)

// maxDeviceCalls bounds the calls in flight that belong to no Session.
const maxDeviceCalls = 256

// trimQuiet is how long after a burst of work the daemon gives its spare memory back.
const trimQuiet = 10 * time.Second

// A Device serves any number of connections. A process can have only one.
type Device struct {
	id         string
	generation uint64
	options    Options
	log        *zap.Logger
	// ctx ends when the Device starts to close.
	ctx         context.Context
	cancel      context.CancelFunc
	runtime     *state.Runtime
	supervisor  *session.Supervisor
	sampler     *metrics.Sampler // nil without monitoring
	trimmer     *trim.Trimmer
	systemInfo  func() *eipv1.SystemInfo
	connections atomic.Int64
	// stopApprovers is nil if there is no approval socket.
	stopApprovers func()
	questions     approval.Queue

	mu       sync.Mutex
	closing  bool
	calls    int
	sessions map[string]*tenancy
	ended    endReasons
	// busy counts Device calls and Sessions not yet cleaned up. It grows only while not closing, or from above zero.
	busy sync.WaitGroup
}

// New prepares a Device. The caller closes it.
func New(options Options, log *zap.Logger) (_ *Device, err error) {
	wire.PrepareGreeting()
	d := &Device{
		id:         options.DeviceID,
		generation: newGeneration(),
		options:    options,
		log:        log,
		systemInfo: sync.OnceValue(hostinfo.Describe),
		sessions:   map[string]*tenancy{},
	}
	if d.id == "" {
		if d.id, err = state.DeviceID(options.StateDirectory); err != nil {
			return nil, err
		}
	}
	if d.runtime, err = state.LockRuntime(options.RuntimeDirectory); err != nil {
		return nil, err
	}
	options.Sessions.SpoolDirectory = d.runtime.Path()
	if d.supervisor, err = session.NewSupervisor(d.id, d.generation, options.Sessions, log); err != nil {
		return nil, errors.Join(err, d.runtime.Close())
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	d.trimmer = trim.Start(trimQuiet)
	if options.Monitoring != nil {
		d.sampler = metrics.New(*options.Monitoring, d.usage)
	}
	if err = d.checkPathRules(); err == nil && options.Approvals.Serve != nil {
		d.stopApprovers, err = options.Approvals.Serve(d)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func newGeneration() uint64 {
	var random [8]byte
	_, _ = rand.Read(random[:]) // never fails
	return max(1, binary.LittleEndian.Uint64(random[:]))
}

// ID returns the Device's lasting identity.
func (d *Device) ID() string { return d.id }

// SessionOptions returns how Sessions run.
func (d *Device) SessionOptions() session.Options { return d.options.Sessions }

// MessageLimits returns the largest messages that a carrier may take from a Host.
func (d *Device) MessageLimits() wire.MessageLimits {
	limits := d.options.Sessions.Limits
	return wire.MessageLimits{ControlBytes: limits.RequestBytes, DataBytes: limits.FrameBytes}
}

// Close refuses new calls, closes every Session, and returns when no process of
// theirs is left. It must be called once.
func (d *Device) Close() error {
	d.reportServing(false)
	d.mu.Lock()
	d.closing = true
	var open []*tenancy
	for _, t := range d.sessions {
		open = append(open, t)
		d.end(t, "the daemon is shutting down")
	}
	d.mu.Unlock()
	d.cancel()
	d.busy.Wait()
	d.trimmer.Stop()
	if d.stopApprovers != nil {
		d.stopApprovers()
	}

	err := d.runtime.Close()
	for _, t := range open {
		if closeErr := t.Close(); closeErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", t.ID(), closeErr))
		}
	}
	return err
}

// takeCallSlot admits a call that belongs to no Session, which must then call
// finishCall when its work is done and freeCallSlot when it is answered.
func (d *Device) takeCallSlot() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.closing:
		return errShuttingDown()
	case d.calls == maxDeviceCalls:
		return wire.Errorf(eipv1.ErrorType_BUSY, "%d Device calls are in flight: wait for one to end", maxDeviceCalls)
	}
	d.calls++
	d.busy.Add(1)
	return nil
}

func (d *Device) finishCall() { d.busy.Done() }

func (d *Device) freeCallSlot() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls--
}

func errShuttingDown() error {
	return wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "the daemon is shutting down")
}

// checkIdentity refuses a call that was meant for another Device, or for this one before a restart.
func (d *Device) checkIdentity(id string, generation uint64) error {
	switch {
	case id != d.id:
		return wire.Errorf(eipv1.ErrorType_PROTOCOL_INCOMPATIBLE, "this is Device %s, not the one expected", d.id).WithField("", "device_id_mismatch")
	case generation != d.generation:
		return wire.Errorf(eipv1.ErrorType_PROTOCOL_INCOMPATIBLE, "the daemon has restarted since that generation: initialize again")
	default:
		return nil
	}
}
