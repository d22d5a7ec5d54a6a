package daemon

import (
	"time"

	"a13n-sandbox/daemon/audit"
	"a13n-sandbox/daemon/metrics"
	"a13n-sandbox/daemon/permission"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session"
)

// Options describe a Device.
type Options struct {
	// DeviceID is empty to use the one in StateDirectory, which is made on first start.
	DeviceID          string
	Name, Description string
	// Version is what initialize reports.
	Version string

	StateDirectory string
	// RuntimeDirectory is locked for the daemon's life. Empty means a temporary one.
	RuntimeDirectory string

	DefaultWorkingDirectory string
	DirectoryDiscovery      bool
	// AdvertiseUnlisted tells every client of the methods that some of its dialect do not know.
	AdvertiseUnlisted bool

	// IdleTimeout is zero for the default of each client's dialect.
	IdleTimeout time.Duration
	// DisconnectGrace applies to dialects without owner epochs.
	DisconnectGrace time.Duration
	// MaxLifetime is zero for none.
	MaxLifetime time.Duration

	// Shape01 pins which of its two shapes "0.1" means. Unspecified goes by the client's release.
	Shape01 eipv1.Version_Enum

	Permissions permission.Rules
	Approvals   Approvals
	// Audit is nil to keep no trail. It must stay open until every call has run.
	Audit *audit.Log

	// Monitoring is nil to offer no metrics.
	Monitoring *metrics.Options

	// Serving, if set, is called with true when the carrier starts to serve, and with false when the Device starts to close.
	Serving func(bool)

	// Sessions need no SpoolDirectory: the runtime directory is used.
	Sessions session.Options
}
