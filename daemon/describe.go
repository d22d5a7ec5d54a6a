package daemon

import (
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// Descriptors are filled for the newest dialect. The codec leaves out what an older one lacks.

func (call *Call) describeDevice() *eipv1.DeviceDescriptor {
	d, dialect, defaults := call.connection.device, call.dialect, call.defaultTerms()
	return &eipv1.DeviceDescriptor{
		DeviceId:                d.id,
		Generation:              d.generation,
		DisplayName:             d.options.Name,
		Description:             d.options.Description,
		PathStyle:               eipv1.PathStyle_POSIX,
		DefaultWorkingDirectory: d.options.DefaultWorkingDirectory,
		DirectoryDiscovery:      d.options.DirectoryDiscovery,
		AvailableMethods:        d.advertise(d.features(dialect), dialect, eipv1.Scope_DEVICE, eipv1.Scope_SESSION),
		Limits:                  d.supervisor.Limits(),
		Lifecycle:               d.lifecycle(defaults, dialect),
		Boundary:                d.supervisor.Describe(defaults.boundary),
		SystemInfo:              d.systemInfo(),
	}
}

func (d *Device) describeSession(t *tenancy, dialect wire.Dialect) *eipv1.SessionDescriptor {
	d.mu.Lock()
	epoch := t.epoch
	d.mu.Unlock()
	return &eipv1.SessionDescriptor{
		DeviceId:          d.id,
		Generation:        d.generation,
		SessionId:         t.ID(),
		WorkingDirectory:  t.WorkingDirectory(),
		AvailableMethods:  d.advertise(t.features(), dialect, eipv1.Scope_SESSION),
		Limits:            d.supervisor.Limits(),
		Lifecycle:         d.lifecycle(t.terms, dialect),
		ShellProfiles:     t.ShellProfiles(),
		ExecutionFeatures: t.ExecutionFeatures(),
		Boundary:          d.supervisor.Describe(t.boundary),
		Egress:            statusIn(t.Egress(), dialect),
		OwnerEpoch:        epoch,
		PathStyle:         eipv1.PathStyle_POSIX,
		SystemInfo:        d.systemInfo(),
	}
}

func (d *Device) lifecycle(t terms, dialect wire.Dialect) *eipv1.Lifecycle {
	lifecycle := &eipv1.Lifecycle{IdleTimeoutMs: t.idleMs, MaxLifetimeMs: t.maxLifetimeMs}
	if !dialect.HasOwnerEpochs() { // gRPC has no codec to leave it out
		lifecycle.DisconnectGraceMs = uint64(d.options.DisconnectGrace.Milliseconds())
	}
	return lifecycle
}
