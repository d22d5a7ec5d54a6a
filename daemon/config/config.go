// Package config turns flags, variables and JSON into a daemon's options.
//
// The table in settings.go declares each setting once. Parsing, help,
// suggestions and the reference in docs/configuration.md all follow from it.
package config

import (
	"os"
	"time"

	"go.uber.org/zap/zapcore"

	"a13n-sandbox/daemon"
	"a13n-sandbox/session"
)

// A Config is everything that the daemon was told at launch.
type Config struct {
	// Daemon lacks Version and Sessions.SpoolDirectory, which are not settings.
	Daemon   daemon.Options
	LogLevel zapcore.Level
}

// Load reads the configuration from args, which exclude the program's name,
// and environ. An error names the setting at fault and where it came from,
// and quotes no value but a path.
func Load(args, environ []string) (*Config, error) {
	d := newDraft()
	layers, err := d.table.layers(args, environ)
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
		d.checkCarrier,
		d.checkSandbox,
		d.checkIdentity,
		d.checkCommands,
		d.settleLimits,
		d.settleLifecycle,
		d.settleWorkingDirectory,
		d.settleStateDirectory,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return &d.Config, nil
}

// A draft is a Config in the making, with the settings that no option holds.
type draft struct {
	Config
	table table
	home  string

	transport     string
	egressEnabled bool
	egressMode    string
	sandboxMode   string
	sandboxGrants int
	fullDiskRead  bool
	healthEnabled bool
	computerUse   bool
}

// newDraft returns the defaults, with a table that writes to them.
func newDraft() *draft {
	d := &draft{transport: "stdio", egressMode: "inherit", sandboxMode: "disabled"}
	d.LogLevel = zapcore.InfoLevel
	d.Daemon = daemon.Options{
		DirectoryDiscovery: true,
		DisconnectGrace:    30 * time.Second,
		Sessions: session.Options{
			Execution: session.Execution{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), AllowSudo: true},
			Limits:    session.DefaultLimits(),
		},
	}
	d.table = d.settings()
	return d
}
