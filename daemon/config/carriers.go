package config

import (
	"fmt"
	"net/netip"
	"path/filepath"

	"a13n-sandbox/daemon/carrier/listen"
	"a13n-sandbox/daemon/carrier/websocket/outbound"
)

func checkSocketURL(text string) error {
	_, err := outbound.ParseURL(text, "ws", "wss")
	return err
}

// checkCarrier refuses the settings of a carrier that is not in use.
func (d *draft) checkCarrier() error {
	for _, s := range d.table {
		if s.isSet() && s.transport != "" && s.transport != d.Transport {
			return fmt.Errorf("%s: belongs to the %s transport, but %s is %s", s.origin, s.transport, d.variable(&d.Transport), d.Transport)
		}
	}
	return nil
}

func (d *draft) settleCarrier() error {
	switch d.Transport {
	case HTTP:
		return d.settleListener(&d.HTTP.Options)
	case WebSocket:
		return d.require(&d.WebSocket.URL, &d.WebSocket.CredentialFile)
	case GRPC:
		return d.settleGRPC()
	default:
		return nil
	}
}

func (d *draft) settleGRPC() error {
	switch o := &d.GRPC; {
	case o.Socket == "" && o.Bind == "":
		return fmt.Errorf("the grpc transport needs %s or %s", d.variable(&o.Socket), d.variable(&o.Bind))
	case o.Socket == "":
		return d.settleListener(&o.Options)
	case o.Options != listen.Options{}:
		return fmt.Errorf("%s is guarded by its file's permissions, and goes with no other %sGRPC_ variable", d.variable(&o.Socket), variablePrefix)
	default:
		return nil
	}
}

// settleListener lets a token cross the network in the clear only where the user has said so.
func (d *draft) settleListener(o *listen.Options) error {
	if err := d.require(&o.Bind); err != nil {
		return err
	}
	certificate, key, scope := d.variable(&o.TLSCertFile), d.variable(&o.TLSKeyFile), d.variable(&o.PlaintextScope)
	switch secure := o.TLSCertFile != ""; {
	case secure != (o.TLSKeyFile != ""):
		return fmt.Errorf("%s and %s go together", certificate, key)
	case secure && o.PlaintextScope != "":
		return fmt.Errorf("%s contradicts %s: keep one of them", scope, certificate)
	case !secure && o.PlaintextScope == "":
		return fmt.Errorf("the %s transport needs TLS: set %s and %s, or say where it may go without in %s", d.Transport, certificate, key, scope)
	case o.PlaintextScope == "loopback" && !netip.MustParseAddrPort(o.Bind).Addr().IsLoopback():
		return fmt.Errorf("%s is loopback, but %s is not: use TLS, or provider_private_link on a network that only the Host can reach", scope, d.variable(&o.Bind))
	}
	if o.CredentialFile == "" && d.Daemon.StateDirectory != "" {
		o.CredentialFile = filepath.Join(d.Daemon.StateDirectory, d.Transport+"-token")
	}
	o.CreateCredential = true
	return d.require(&o.CredentialFile)
}

func (d *draft) require(fields ...*string) error {
	for _, field := range fields {
		if *field == "" {
			return fmt.Errorf("the %s transport needs %s", d.Transport, d.variable(field))
		}
	}
	return nil
}

// variable returns the name of the variable that sets field.
func (d *draft) variable(field *string) string { return d.table.of(field).variableName() }
