package config

import (
	"errors"
	"strings"

	"a13n-sandbox/daemon/connect"
)

// pairingSettings are the flags that only connect takes.
func (d *draft) pairingSettings() table {
	label := text("NAME", connect.CheckLabel)
	return table{
		{flag: "host", bind: label.to(&d.Pairing.Host), help: "The name under which to save the Host", fallback: "derived from its URL"},
		{flag: "instance", bind: label.to(&d.Pairing.Instance), help: "Which Device to be, of several in one state directory", fallback: d.Pairing.Instance},
		{flag: "ca-file", bind: absolutePath().to(&d.Pairing.CAFile), help: "More roots to trust, in PEM form"},
	}
}

// ignores reports whether connect decides s itself, whatever an image or a launcher has set.
func (d *draft) ignores(s *setting) bool {
	return d.command == Connect && (s.transport != "" ||
		s == d.table.of(&d.Transport) || s == d.table.of(&d.Daemon.DeviceID) || s == d.table.of(&d.Daemon.RuntimeDirectory))
}

func (d *draft) settlePairing() error {
	if d.command != Connect {
		return nil
	}
	if d.Pairing.Target == "" {
		return errors.New("connect needs a Host's URL, or the name under which one is saved: see connect --help")
	}
	for _, s := range d.table {
		if d.ignores(s) {
			s.reset()
		}
	}
	// Only the flag replaces a saved name: a variable probably comes from the image, not from the user.
	if strings.HasPrefix(d.table.of(&d.Daemon.Name).origin, "flag ") {
		d.Pairing.Name = d.Daemon.Name
	}
	return nil
}
