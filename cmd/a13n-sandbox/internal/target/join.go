package target

import (
	"context"
	"errors"
	"fmt"
	"time"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// errNoEpoch means that the Session was opened in a dialect before 0.4. Over HTTP it keeps that dialect.
var errNoEpoch = errors.New("the Session takes no owner epoch")

// inJoined uses a Session beside its owner. It does not attach, which would cut the owner off.
func (f *Flags) inJoined(ctx context.Context, sandbox *Target, work func(*client.Session) error) error {
	device := sandbox.Device
	descriptor, err := describeSession(ctx, device, f.session)
	if errors.Is(err, errNoEpoch) {
		older, dialErr := f.remote.connect(ctx, client.Options{Extensions: true})
		if dialErr != nil {
			return dialErr
		}
		defer func() { _ = older.Close() }() // the work has had its own answers
		if device, err = older.Device, nil; descriptor == nil {
			descriptor, err = describeFirstOwned(ctx, device, f.session)
		}
	}
	if err != nil {
		return fmt.Errorf("join the Session: %w", err)
	}
	session := device.JoinSession(descriptor)
	joined, leave := context.WithCancel(ctx)
	defer leave()
	go keepAlive(joined, session)
	return work(session)
}

// describeSession may return a descriptor together with errNoEpoch.
func describeSession(ctx context.Context, device *client.Device, id string) (*eipv1.SessionDescriptor, error) {
	if dialect := device.Dialect(); !dialect.Extensions || !dialect.HasOwnerEpochs() {
		return describeFirstOwned(ctx, device, id)
	}
	found, err := device.SessionFind(ctx, &eipv1.SessionFindParams{SessionId: id})
	switch {
	case wire.TypeOf(err) == eipv1.ErrorType_INVALID_PARAMS: // this daemon finds Sessions only by name
		return describeFirstOwned(ctx, device, id)
	case found.GetWithoutOwnerEpoch():
		return found.GetSession(), errNoEpoch
	default:
		return found.GetSession(), err
	}
}

// describeFirstOwned is for a daemon that cannot be asked for the owner epoch, which is 1 until a Host attaches.
func describeFirstOwned(ctx context.Context, device *client.Device, id string) (*eipv1.SessionDescriptor, error) {
	session := device.JoinSession(&eipv1.SessionDescriptor{SessionId: id, OwnerEpoch: 1})
	described, err := session.EnvironmentDescribe(ctx, &eipv1.EnvironmentDescribeParams{})
	switch kind, server := wire.TypeOf(err), device.Server(); {
	case kind == eipv1.ErrorType_INVALID_REQUEST && device.Dialect().HasOwnerEpochs():
		return nil, errNoEpoch
	case kind == eipv1.ErrorType_CONFLICT:
		return nil, fmt.Errorf("a Host has attached to it, and %s %s cannot be asked for the new owner epoch: upgrade the daemon",
			server.GetName(), server.GetVersion())
	default:
		return described.GetSession(), err
	}
}

func keepAlive(ctx context.Context, session *client.Session) {
	const longestIntervalMs = 600_000
	interval := time.Duration(min(max(session.Descriptor().GetLifecycle().GetIdleTimeoutMs()/3, 1), longestIntervalMs)) * time.Millisecond
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
			_, _ = session.SessionKeepalive(ctx, &eipv1.SessionKeepaliveParams{}) // the work finds out if it has gone
		}
	}
}
