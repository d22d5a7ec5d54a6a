// Package connect pairs the Device with a Host, once, and then serves that Host
// over the reverse WebSocket carrier.
package connect

import (
	"context"
	"errors"
	"fmt"
	"io"

	"go.uber.org/zap"

	"a13n-sandbox/daemon"
	"a13n-sandbox/daemon/audit"
	"a13n-sandbox/daemon/carrier/websocket"
	"a13n-sandbox/daemon/carrier/websocket/outbound"
)

// Options say which Host to serve. What is empty keeps its saved value.
type Options struct {
	// Target is a Host's URL, or the name under which one is saved.
	Target string
	// Host is the name under which to save a URL. Empty derives one from it.
	Host string
	// Instance names one of the Device identities in the state directory.
	Instance string
	// Name is what the Host displays. Unlike the daemon's own, it replaces a saved one.
	Name   string
	CAFile string
}

// Run returns when ctx ends or the Host can no longer be served. It chooses the
// Device's ID, name and runtime directory, and addresses the user on terminal.
func Run(ctx context.Context, options Options, settings daemon.Options, terminal io.Writer, log *zap.Logger) error {
	host, err := openHost(settings.StateDirectory, options, settings.Name)
	if err != nil {
		return err
	}
	defer host.lock.Close()
	if outbound.InContainer() && isEphemeral(host.directory) {
		say(terminal, "Warning: %s is not on a volume, so the pairing will be lost with this container. "+
			"Mount a volume there that no other container uses.", settings.StateDirectory)
	}

	// A daemon that cannot start should not ask anyone for approval.
	settings.DeviceID, settings.Name, settings.RuntimeDirectory = host.deviceID, host.Name, host.path(runtimeDirectory)
	device, err := daemon.New(settings, log)
	if err != nil {
		return err
	}
	device.MarkServing() // approval may take minutes, and a probe must not restart the daemon meanwhile
	if host.Registration == nil {
		if err := pair(ctx, host, terminal); err != nil {
			if ctx.Err() != nil {
				err = nil // the next run resumes
			}
			return errors.Join(err, device.Close())
		}
	}

	say(terminal, "Serving %s as %q, saved as %s.", host.base, host.Name, host.label)
	err = websocket.Carrier{
		URL: host.socket, CredentialFile: host.path(credentialFile), CAFile: host.caFile(), Principal: audit.SavedHost(host.label),
	}.Serve(ctx, device, log)
	if errors.Is(err, websocket.ErrRefused) {
		return fmt.Errorf("%w. The Host has revoked or forgotten this Device. %s", err, host.howToPairAgain())
	}
	return err
}

// say writes one line, and replaces any control characters that a Host may have sent.
func say(terminal io.Writer, format string, values ...any) {
	_, _ = fmt.Fprintln(terminal, outbound.Printable(fmt.Sprintf(format, values...)))
}
