package client

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// SessionOptions say what Session to open. The zero value takes the Device's defaults.
type SessionOptions struct {
	Configuration *eipv1.SessionConfiguration
	// RequiredMethods makes opening fail unless the Session would offer them all.
	RequiredMethods []string
}

// A Session is where commands run and files are edited.
//
// A call with no operation ID gets a fresh one, and one with no timeout gets
// its context's; the caller's params are left as they were. When the context
// ends first, the operation is cancelled and the call waits a few seconds for
// the daemon's answer, so that it reports what really happened.
//
// The methods of every service but SessionService need [Options.Extensions].
type Session struct {
	device        *Device
	descriptor    *eipv1.SessionDescriptor
	route         route
	stopKeepalive context.CancelFunc
}

// OpenSession opens a Session, makes it ready, and keeps it from idling out
// until it or the Device is closed. ctx bounds only the opening.
func (d *Device) OpenSession(ctx context.Context, options SessionOptions) (*Session, error) {
	params := &eipv1.SessionOpenParams{
		ExpectedDeviceId:   d.Descriptor().GetDeviceId(),
		ExpectedGeneration: d.Descriptor().GetGeneration(),
		ProtocolVersion:    d.Dialect().ProtocolVersion(),
		RequiredMethods:    options.RequiredMethods,
		Configuration:      cmp.Or(options.Configuration, &eipv1.SessionConfiguration{}),
	}
	if err := checkExpressible(d.Dialect(), params.GetConfiguration()); err != nil {
		return nil, err
	}
	opened, err := d.SessionOpen(ctx, params)
	if err != nil {
		return nil, err
	}
	s := d.JoinSession(opened.GetSession())
	if err := s.begin(ctx); err != nil {
		ctx, cancel := afterwards(ctx)
		defer cancel()
		_ = s.Close(ctx) // failing that, it idles out
		return nil, err
	}
	return s, nil
}

// AttachSession takes over a Session that an earlier connection left, and then
// treats it as [Device.OpenSession] does. Of its last descriptor it needs the ID
// and, from EIP 0.4 on, the owner epoch.
func (d *Device) AttachSession(ctx context.Context, last *eipv1.SessionDescriptor) (*Session, error) {
	s := d.JoinSession(last)
	if d.Dialect().HasOwnerEpochs() {
		s.route.ownerEpoch++
	}
	attached, err := s.SessionAttach(ctx, &eipv1.SessionAttachParams{})
	if err != nil {
		return nil, err
	}
	s = d.JoinSession(attached.GetSession())
	if err := s.begin(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// JoinSession addresses a Session that someone else looks after. It sends
// nothing: no attach, no readiness check, no keepalive. Of the descriptor it
// needs the ID and, from EIP 0.4 on, the owner epoch.
func (d *Device) JoinSession(descriptor *eipv1.SessionDescriptor) *Session {
	s := &Session{device: d, descriptor: descriptor, route: d.route, stopKeepalive: func() {}}
	s.route.session = descriptor.GetSessionId()
	s.route.limits = cmp.Or(descriptor.GetLimits(), d.route.limits)
	if d.Dialect().HasOwnerEpochs() {
		s.route.ownerEpoch = descriptor.GetOwnerEpoch()
	}
	return s
}

func (s *Session) begin(ctx context.Context) error {
	readiness, err := s.EnvironmentReadiness(ctx, &eipv1.EnvironmentReadinessParams{})
	if err != nil {
		return err
	}
	if !readiness.GetReady() {
		return wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "the Session is not ready: the daemon is shutting down")
	}
	d := s.device
	d.keepalives.Lock()
	defer d.keepalives.Unlock()
	if d.open.Err() != nil {
		return ErrDisconnected
	}
	wanted, stop := context.WithCancel(d.open)
	s.stopKeepalive = stop
	d.keepalives.Go(func() {
		defer stop()
		s.keepAlive(wanted)
	})
	return nil
}

func (s *Session) keepAlive(ctx context.Context) {
	const longestIntervalMs = 3_600_000
	intervalMs := min(max(s.descriptor.GetLifecycle().GetIdleTimeoutMs()/3, 1), longestIntervalMs)
	ticker := time.NewTicker(time.Duration(intervalMs) * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// A lost connection does not end this: HTTP and gRPC make another.
		_, err := s.SessionKeepalive(ctx, &eipv1.SessionKeepaliveParams{})
		if kind := wire.TypeOf(err); kind == eipv1.ErrorType_NOT_INITIALIZED || kind == eipv1.ErrorType_CONFLICT {
			return // gone, or another connection's: the caller's next call says so
		}
	}
}

// Descriptor returns what the Session said of itself when opened or attached.
// It must not be modified.
func (s *Session) Descriptor() *eipv1.SessionDescriptor { return s.descriptor }

// Close ends the Session and every process in it. Files stay.
func (s *Session) Close(ctx context.Context) error {
	s.stopKeepalive()
	_, err := s.SessionClose(ctx, &eipv1.SessionCloseParams{})
	return err
}

// Detach leaves the Session running for [Device.AttachSession], until it idles
// out. Before EIP 0.4 it stays with this connection for as long as that lasts.
func (s *Session) Detach(ctx context.Context) error {
	s.stopKeepalive()
	if !s.route.dialect.HasOwnerEpochs() {
		return nil
	}
	_, err := s.SessionDetach(ctx, &eipv1.SessionDetachParams{})
	return err
}

// checkExpressible refuses a configuration of which the dialect would leave
// something out: the Session would then open with less isolation than was asked for.
func checkExpressible(dialect wire.Dialect, configuration *eipv1.SessionConfiguration) error {
	for field := range configuration.ProtoReflect().Range {
		rules, _ := proto.GetExtension(field.Options(), eipv1.E_Rules).(*eipv1.FieldRules)
		if rules.GetSince() > dialect.Version || rules.GetExtension() && !dialect.Extensions {
			return wire.Errorf(eipv1.ErrorType_UNSUPPORTED,
				"EIP %s cannot ask for a Session's %s: connect with a later Options.Version", dialect.ProtocolVersion(), field.Name())
		}
	}
	return nil
}
