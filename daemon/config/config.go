// Package config turns flags, variables and JSON into a daemon's options.
//
// The table in settings.go declares each setting once. Parsing, help,
// suggestions and the reference in docs/configuration.md all follow from it.
package config

import (
	"os"
	"slices"
	"time"

	"go.uber.org/zap/zapcore"

	"a13n-sandbox/daemon"
	"a13n-sandbox/daemon/carrier"
	"a13n-sandbox/daemon/carrier/grpc"
	"a13n-sandbox/daemon/carrier/http"
	"a13n-sandbox/daemon/carrier/stdio"
	"a13n-sandbox/daemon/carrier/websocket"
	"a13n-sandbox/daemon/connect"
	"a13n-sandbox/daemon/metrics"
	"a13n-sandbox/session"
)

// A Command is a way to run the daemon.
type Command string

const (
	// Serve uses the carrier that the settings choose.
	Serve Command = "daemon"
	// Connect pairs with a Host and dials it.
	Connect Command = "connect"
)

// The values of Config.Transport.
const (
	Stdio     = "stdio"
	HTTP      = "http"
	WebSocket = "reverse_websocket"
	GRPC      = "grpc"
)

// A Config is everything that the daemon was told at launch.
type Config struct {
	// Daemon lacks Version, Audit, Approvals.Serve and Sessions.SpoolDirectory, which are not settings.
	Daemon   daemon.Options
	LogLevel zapcore.Level
	// AuditLog is an absolute path, audit.Stderr, or empty for none.
	AuditLog string
	// ApprovalSocket is empty for none.
	ApprovalSocket string
	// HealthBind is empty for no health listener.
	HealthBind string
	// Expires is when the daemon stops, or zero.
	Expires time.Time

	// Transport says which of the next three is valid, under Serve.
	Transport string
	HTTP      http.Carrier
	WebSocket websocket.Carrier
	GRPC      grpc.Carrier
	// Pairing is valid under Connect.
	Pairing connect.Options
}

// Carrier returns the one that Transport names, or says why it cannot serve.
func (c *Config) Carrier() (carrier.Carrier, error) {
	switch c.Transport {
	case HTTP:
		return c.HTTP, nil
	case WebSocket:
		return c.WebSocket, nil
	case GRPC:
		return c.GRPC, nil
	default:
		return stdio.New()
	}
}

// Load reads the configuration from args, which follow the command's name,
// and environ. An error names the setting at fault and where it came from,
// and quotes no value but a path.
func Load(command Command, args, environ []string) (*Config, error) {
	d := newDraft(command)
	flags, err := d.readArguments(args)
	if err != nil {
		return nil, err
	}
	layers, err := d.table.layers(flags, environ)
	if err != nil {
		return nil, err
	}
	for _, l := range layers {
		if err := l.apply(); err != nil {
			return nil, err
		}
		if err := d.reconcileEgress(l); err != nil {
			return nil, err
		}
	}
	d.home = lookup(environ, "HOME")
	for _, step := range []func() error{
		d.refuseUnavailable,
		d.settlePairing,
		d.checkCarrier,
		d.settleContainment,
		d.checkIdentity,
		d.checkCommands,
		d.settleLimits,
		d.settleLifecycle,
		d.settleWorkingDirectory,
		d.settleStateDirectory,
		d.settleCarrier,
		d.settleOperations,
		d.settlePermissions,
		d.settleAudit,
		d.settleHistory,
		d.listPrivatePaths,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return &d.Config, nil
}

// A draft is a Config that is being loaded, with the settings that no option holds.
type draft struct {
	Config
	containment
	permissions
	command Command
	table   table
	home    string

	configFile    string
	monitored     bool
	monitoring    metrics.Options
	healthEnabled bool
	computerUse   bool
}

// newDraft returns the defaults, with a table that writes to them.
func newDraft(command Command) *draft {
	d := &draft{command: command}
	d.LogLevel, d.Transport, d.HealthBind = zapcore.InfoLevel, Stdio, "127.0.0.1:8080"
	d.monitoring.SampleInterval = 10 * time.Second
	d.Daemon = daemon.Options{
		DirectoryDiscovery: true,
		DisconnectGrace:    30 * time.Second,
		Sessions: session.Options{
			Execution: session.Execution{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), AllowSudo: true},
			Limits:    session.DefaultLimits(),
		},
	}
	d.table = slices.Concat(d.settings(), d.containmentSettings(), d.permissionSettings(), d.auditSettings(), d.historySettings())
	if command == Connect {
		d.Pairing.Instance = "default"
		d.table = append(d.pairingSettings(), d.table...)
		d.monitored = true // after the table was bound, so that null still means off
	}
	return d
}
