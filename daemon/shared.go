package daemon

import (
	"cmp"

	"a13n-sandbox/daemon/audit"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// sharing says how many Hosts a Connection stands for.
type sharing int

const (
	// exclusive is one Host, which says initialize once.
	exclusive sharing = iota
	// sharedJSON is a listener whose requests each come alone, in any dialect.
	sharedJSON
	// sharedTyped is a listener whose messages are the schema's own.
	sharedTyped
)

// ShareJSON returns the one Connection of a listener such as HTTP's. It needs no
// initialize and takes any number, and each Session keeps the dialect that opened it.
func (d *Device) ShareJSON(principal audit.Principal) *Connection {
	return d.share(sharedJSON, principal)
}

// ShareTyped is ShareJSON for gRPC. All its calls are in the newest dialect, with
// extensions, and an owner epoch is checked only where one is given.
func (d *Device) ShareTyped(principal audit.Principal) *Connection {
	return d.share(sharedTyped, principal)
}

func (d *Device) share(how sharing, principal audit.Principal) *Connection {
	c := d.Connect(principal)
	c.sharing = how
	c.dialect.Store(new(wire.Newest))
	c.shape01.Store(int32(cmp.Or(d.options.Shape01, eipv1.Version_EARLY_0_1)))
	return c
}

func (c *Connection) remember(latest wire.Dialect) {
	c.dialect.Store(&latest)
	if latest.Version <= eipv1.Version_EIP_0_1 {
		c.shape01.Store(int32(latest.Version))
	}
}

// dialectOf infers the dialect of a request on a shared Connection.
// If the request does not show it, as with device.describe, the latest initialize decides.
func (c *Connection) dialectOf(request Request) wire.Dialect {
	dialect := wire.Dialect{Version: c.dialect.Load().Version, Extensions: request.Extensions}
	switch open, find := wire.MethodOf((*eipv1.SessionOpenParams)(nil)), wire.MethodOf((*eipv1.SessionFindParams)(nil)); {
	case request.Session != "":
		dialect.Version = c.device.versionOf(request)
	case request.Method == open.GetName():
		for _, version := range []eipv1.Version_Enum{
			eipv1.Version_Enum(c.shape01.Load()), eipv1.Version_EIP_0_2, eipv1.Version_EIP_0_3, eipv1.Version_EIP_0_4,
		} {
			guess := wire.Dialect{Version: version, Extensions: request.Extensions}
			decoded, err := request.Params(guess, open)
			if params, _ := decoded.(*eipv1.SessionOpenParams); err == nil && (guess.HasOwnerEpochs() || params.GetProtocolVersion() == guess.ProtocolVersion()) {
				return guess
			}
		}
	case request.Method == find.GetName():
		decoded, _ := request.Params(wire.Newest, find)
		if params, _ := decoded.(*eipv1.SessionFindParams); params.GetSessionId() != "" {
			dialect.Version = wire.Newest.Version // no older one has that field
		}
	case request.Method == wire.MethodOf((*eipv1.DeviceMetricsParams)(nil)).GetName():
		dialect.Version = max(dialect.Version, eipv1.Version_EIP_0_2)
	}
	return dialect
}

// versionOf returns the version of the request's Session.
// For an unknown Session it returns one in which the request is well formed, so that the error is about the Session.
func (d *Device) versionOf(request Request) eipv1.Version_Enum {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch t := d.sessions[request.Session]; {
	case t != nil:
		return t.version
	case request.OwnerEpoch != 0:
		return eipv1.Version_EIP_0_4
	default:
		return eipv1.Version_EIP_0_3
	}
}
