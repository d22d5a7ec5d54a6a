package client

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// Options say how to greet a daemon. The zero value suits most callers.
type Options struct {
	// Version is the one version of EIP to speak. Unspecified offers 0.3 and 0.2;
	// gRPC speaks only 0.4.
	Version eipv1.Version_Enum
	// Extensions asks for what a13n-envd offers beyond EIP, and other daemons
	// refuse. Over gRPC it is always on.
	Extensions bool
	// ExpectedDeviceID makes any other Device refuse the connection.
	ExpectedDeviceID string
	// Client is the name and version under which the caller introduces itself.
	Client *eipv1.Software
}

// A Device is a connection to one daemon. The methods of ApprovalService need [Options.Extensions].
type Device struct {
	transport transport
	route     route
	greeting  *eipv1.InitializeResult

	// open ends at Close, and with it the keepalives.
	open       context.Context
	closing    context.CancelFunc
	keepalives struct {
		sync.Mutex // orders the start of one with Close
		sync.WaitGroup
	}
}

// Connect greets the daemon at the other end of conn. It owns conn from then
// on, also when it fails. ctx bounds only the greeting.
func Connect(ctx context.Context, conn Conn, options Options) (*Device, error) {
	return newDevice(ctx, newFramed(conn), options)
}

func newDevice(ctx context.Context, t transport, options Options) (*Device, error) {
	// Both overlap the wait for the daemon.
	wire.PrepareGreeting()
	wire.PrepareSession()
	d := &Device{transport: t}
	if err := d.greet(ctx, options); err != nil {
		_ = t.close() // it could only repeat err
		return nil, err
	}
	d.open, d.closing = context.WithCancel(context.Background())
	return d, nil
}

func (d *Device) greet(ctx context.Context, options Options) error {
	offered := []wire.Dialect{{Version: cmp.Or(options.Version, eipv1.Version_EIP_0_3), Extensions: options.Extensions}}
	if options.Version == eipv1.Version_UNSPECIFIED {
		offered = append(offered, wire.Dialect{Version: eipv1.Version_EIP_0_2, Extensions: options.Extensions})
	}
	params := &eipv1.InitializeParams{Client: options.software(), ExpectedDeviceId: options.ExpectedDeviceID, Extensions: options.Extensions}
	for _, dialect := range offered {
		if !dialect.HasOwnerEpochs() {
			params.SupportedProtocolVersions = append(params.SupportedProtocolVersions, dialect.ProtocolVersion())
		}
	}
	d.greeting = new(eipv1.InitializeResult)
	if err := d.transport.call(ctx, route{dialect: offered[0]}, params, d.greeting); err != nil {
		return err
	}
	chosen := slices.IndexFunc(offered, func(dialect wire.Dialect) bool {
		return dialect.HasOwnerEpochs() || dialect.ProtocolVersion() == d.greeting.GetProtocolVersion()
	})
	if chosen < 0 {
		return wire.Errorf(eipv1.ErrorType_PROTOCOL_INCOMPATIBLE, "the daemon chose EIP %q, which was not offered", d.greeting.GetProtocolVersion())
	}
	d.route = route{dialect: offered[chosen], limits: d.Descriptor().GetLimits()}
	return nil
}

func (o Options) software() *eipv1.Software {
	if o.Client != nil {
		return o.Client
	}
	software := &eipv1.Software{Name: "a13n-sandbox-go", Version: "1.0.0"}
	if o.Version == eipv1.Version_EARLY_0_1 {
		// Only a client's release tells the two shapes of 0.1 apart.
		software.Version = "0.0.1"
	}
	return software
}

// Descriptor returns what the Device said of itself when greeted. It must not be modified.
func (d *Device) Descriptor() *eipv1.DeviceDescriptor { return d.greeting.GetDevice() }

// Server returns the daemon's name and version. It must not be modified.
func (d *Device) Server() *eipv1.Software { return d.greeting.GetServer() }

// Dialect returns the dialect that the greeting settled on.
func (d *Device) Dialect() wire.Dialect { return d.route.dialect }

// Close ends the connection; calls under way fail with [ErrDisconnected].
// For a daemon from [Start] it waits for the exit, and reports an unclean one.
func (d *Device) Close() error {
	d.keepalives.Lock()
	d.closing()
	d.keepalives.Unlock()
	err := d.transport.close()
	d.keepalives.Wait()
	return err
}

func (d *Device) call(ctx context.Context, params, result proto.Message) error {
	return d.transport.call(ctx, d.route, params, result)
}

// A caller is a Device or a Session.
type caller interface {
	// call lets the type of params decide the method.
	call(ctx context.Context, params, result proto.Message) error
}

// invoke is behind each generated method.
func invoke[Result proto.Message](ctx context.Context, c caller, params proto.Message, result Result) (none Result, err error) {
	if err = ctx.Err(); err == nil {
		err = c.call(ctx, params, result)
	}
	if err != nil {
		return none, err
	}
	return result, nil
}
