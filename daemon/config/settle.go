package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// checkIdentity requires execution.uid and execution.gid together. A UID alone would run with the daemon's group, which may be root's.
func (d *draft) checkIdentity() error {
	execution := &d.Daemon.Sessions.Execution
	given, missing := d.table.of(&execution.UID), d.table.of(&execution.GID)
	if given.isSet() == missing.isSet() {
		return nil
	}
	if missing.isSet() {
		given, missing = missing, given
	}
	return fmt.Errorf("%s: the two IDs go together, so also set %s, %s or %s",
		given.origin, missing.flagName(), missing.variableName(), missing.key)
}

// defaultIdleTimeout is that of the dialects that have a disconnect grace.
const defaultIdleTimeout = 30 * time.Minute

// settleLifecycle keeps the disconnect grace below the idle timeout.
func (d *draft) settleLifecycle() error {
	o := &d.Daemon
	idle, grace := d.table.of(&o.IdleTimeout), d.table.of(&o.DisconnectGrace)
	switch {
	case !idle.isSet():
		if o.DisconnectGrace >= defaultIdleTimeout {
			o.IdleTimeout = o.DisconnectGrace + defaultIdleTimeout
		}
	case o.DisconnectGrace < o.IdleTimeout:
	case grace.isSet():
		return fmt.Errorf("%s must be less than %s", grace.origin, idle.origin)
	default:
		o.DisconnectGrace = max(time.Millisecond, (o.IdleTimeout / 2).Truncate(time.Millisecond))
	}
	return nil
}

// settleWorkingDirectory lets a missing directory pass: it may exist by the time a Session opens.
func (d *draft) settleWorkingDirectory() (err error) {
	directory := &d.Daemon.DefaultWorkingDirectory
	if *directory == "" {
		if *directory, err = os.Getwd(); err != nil {
			return fmt.Errorf("the current directory is unusable, so set %s: %w", d.table.of(directory).flagName(), err)
		}
	}
	if resolved, err := filepath.EvalSymlinks(*directory); err == nil {
		*directory = resolved
	}
	return nil
}

func (d *draft) settleStateDirectory() error {
	switch o := &d.Daemon; {
	case o.StateDirectory != "":
	case o.RuntimeDirectory != "":
		o.StateDirectory = withoutExtension(o.RuntimeDirectory) + ".state"
	case filepath.IsAbs(d.home):
		o.StateDirectory = filepath.Join(d.home, ".a13n-envd")
	case d.command == Connect:
		return errors.New("there is nowhere to keep the pairing: set HOME or --state-dir")
	case o.DeviceID == "":
		return errors.New("there is nowhere to keep the Device's ID: set HOME, A13N_ENVD_STATE_DIR or A13N_ENVD_DEVICE_ID")
	}
	return nil
}

const maxFilesystems = 16

func (d *draft) settleOperations() error {
	if len(d.monitoring.Filesystems) > maxFilesystems {
		return fmt.Errorf("%s: may name at most %d", d.table.of(&d.monitoring.Filesystems).origin, maxFilesystems)
	}
	if d.monitored {
		d.Daemon.Monitoring = &d.monitoring
	}
	if !d.healthEnabled {
		d.HealthBind = ""
	}
	return nil
}

// listPrivatePaths names what holds the daemon's own secrets and state.
func (d *draft) listPrivatePaths() error {
	for _, path := range []string{
		d.configFile, d.Daemon.StateDirectory, d.Daemon.RuntimeDirectory, d.Daemon.Sessions.History.Directory,
		d.HTTP.CredentialFile, d.HTTP.TLSKeyFile, d.WebSocket.CredentialFile,
		d.GRPC.CredentialFile, d.GRPC.TLSKeyFile, d.GRPC.Socket, d.ApprovalSocket,
	} {
		if path != "" {
			d.Daemon.Sessions.Private = append(d.Daemon.Sessions.Private, absolute(path))
		}
	}
	return nil
}

// withoutExtension does not take a hidden file's name for an extension.
func withoutExtension(path string) string {
	if extension := filepath.Ext(path); extension != filepath.Base(path) {
		return strings.TrimSuffix(path, extension)
	}
	return path
}
