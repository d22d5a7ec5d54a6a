package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
)

const (
	// portsName lies in a directory of the Folder. A fork gets no port: two cannot listen on one, and only the user grants one of the machine's.
	portsName   = "ports/ports.json"
	portsFormat = 1
	maxPorts    = 64
)

// Ports are a sandbox's ways in and out beside its network. They work with any network, and with none.
type Ports struct {
	Published []Published `json:"published,omitempty"`
	Host      []HostPort  `json:"host,omitempty"`
}

// A Published port leads from an address of this machine to the sandbox's loopback.
type Published struct {
	Address netip.AddrPort `json:"address"`
	Inside  uint16         `json:"inside"`
}

// A HostPort leads from the sandbox's loopback to this machine's.
type HostPort struct {
	Inside uint16 `json:"inside"`
	Port   uint16 `json:"port"`
}

// IsZero reports whether there is no port.
func (p Ports) IsZero() bool { return len(p.Published)+len(p.Host) == 0 }

// Exposes reports whether the sandbox reaches a port of this machine, or other machines one of the sandbox.
func (p Ports) Exposes() bool {
	return slices.ContainsFunc(p.Facts(), func(f Fact) bool { return f.Alarming })
}

// With returns p and more, which replaces what listens at the same place.
func (p Ports) With(more Ports) Ports {
	p = Ports{slices.Clone(p.Published), slices.Clone(p.Host)}
	for _, added := range more.Published {
		p.Published = append(slices.DeleteFunc(p.Published, func(old Published) bool { return old.Address == added.Address }), added)
	}
	for _, added := range more.Host {
		p.Host = append(slices.DeleteFunc(p.Host, func(old HostPort) bool { return old.Inside == added.Inside }), added)
	}
	return p
}

// has reports whether each of others is one of p.
func (p Ports) has(others Ports) bool {
	return !slices.ContainsFunc(others.Published, func(other Published) bool { return !slices.Contains(p.Published, other) }) &&
		!slices.ContainsFunc(others.Host, func(other HostPort) bool { return !slices.Contains(p.Host, other) })
}

// Facts have one for each port.
func (p Ports) Facts() (facts []Fact) {
	for _, published := range p.Published {
		fact := Fact{"port", fmt.Sprintf("%s leads to its port %d", published.Address, published.Inside), !published.Address.Addr().IsLoopback()}
		if fact.Alarming {
			fact.Text += ", for other machines too"
		}
		facts = append(facts, fact)
	}
	for _, host := range p.Host {
		facts = append(facts, Fact{"host port", fmt.Sprintf("its port %d leads to port %d of this machine", host.Inside, host.Port), true})
	}
	return facts
}

// Blocked are ports that cannot be opened now, as when something else listens there.
type Blocked struct {
	Ports
	Causes []string `json:"causes"`
}

func (b Blocked) warn(ctx context.Context) {
	for _, cause := range b.Causes {
		Warn(ctx, cause+": the port opens once it is free")
	}
}

// A Relay carries the Ports of sandboxes that run.
type Relay interface {
	// Carry returns once the Ports are open to that Session, but for those that are Blocked. It opens each of those when it can.
	Carry(ctx context.Context, s *Sandbox, sessionID string, ports Ports) (Blocked, error)
	// End returns once the Ports are closed.
	End(s *Sandbox)
}

type storedPorts struct {
	Format int `json:"format"`
	Ports
}

// OpenPorts returns those that the sandbox has now.
func (s *Sandbox) OpenPorts() (Ports, error) {
	text, err := s.Folder().Read(portsName)
	if err != nil || text == nil {
		return Ports{}, err
	}
	var stored storedPorts
	if err := json.Unmarshal(text, &stored); err != nil || stored.Format != portsFormat {
		return Ports{}, fmt.Errorf("the sandbox %q has no ports, since %s is damaged or takes a later a13n-sandbox", s.Name, s.Folder().Path(portsName))
	}
	return stored.Ports, nil
}

// ChangePorts starts the sandbox if it has stopped. If a new port cannot be opened, all stay as they were.
func (s *Sandbox) ChangePorts(ctx context.Context, change func(Ports) (Ports, error)) error {
	connection, err := s.reach(ctx, Use{})
	if err != nil {
		return err
	}
	defer connection.Close()
	return s.use(ctx, func() error { return s.changePorts(ctx, connection, change) })
}

func (s *Sandbox) changePorts(ctx context.Context, connection *Connection, change func(Ports) (Ports, error)) error {
	relay := s.manager.options.Relay
	before, err := s.OpenPorts()
	if err != nil {
		return err
	}
	next, err := change(before)
	switch {
	case err != nil:
		return err
	case relay == nil:
		return errors.New("nothing here can carry a port")
	case len(next.Published)+len(next.Host) > maxPorts:
		return fmt.Errorf("a sandbox has at most %d ports", maxPorts)
	case next.IsZero():
		relay.End(s)
		return os.RemoveAll(s.Folder().Path(portsName))
	}
	blocked, err := relay.Carry(ctx, s, connection.resident.Descriptor().GetSessionId(), next)
	if err == nil && !before.has(blocked.Ports) {
		err = errors.New(strings.Join(blocked.Causes, "\n"))
	} else if err == nil {
		text, _ := json.Marshal(storedPorts{portsFormat, next}) // addresses and numbers cannot fail
		err = s.Folder().Write(portsName, text)
	}
	if err != nil {
		relay.End(s)
		s.carryPorts(ctx, connection)
	}
	return err
}

// carryPorts only warns: a port that something else has taken must not keep the sandbox from being used.
func (s *Sandbox) carryPorts(ctx context.Context, connection *Connection) {
	ports, err := s.OpenPorts()
	if relay := s.manager.options.Relay; err == nil && relay != nil && !ports.IsZero() {
		connection.Blocked, err = relay.Carry(ctx, s, connection.resident.Descriptor().GetSessionId(), ports)
		connection.Blocked.warn(ctx)
	}
	if err != nil {
		Warn(ctx, err.Error())
	}
}

// reopenPorts comes after a change that has started another daemon. The caller holds the sandbox's lock.
func (s *Sandbox) reopenPorts(ctx context.Context) {
	if ports, _ := s.OpenPorts(); ports.IsZero() {
		return
	}
	if connection, err := s.ConnectIfRunning(ctx); err == nil {
		defer connection.Close()
		s.carryPorts(ctx, connection)
	}
}

// openFirstPorts deletes a new sandbox that cannot have them. The caller holds its lock.
func (s *Sandbox) openFirstPorts(ctx context.Context, ports Ports) error {
	if ports.IsZero() {
		return nil
	}
	connection, err := s.ConnectIfRunning(ctx)
	if err == nil {
		defer connection.Close()
		err = s.changePorts(ctx, connection, func(none Ports) (Ports, error) { return none.With(ports), nil })
	}
	if err != nil {
		ctx, cancel := Regardless(ctx)
		defer cancel()
		return errors.Join(err, s.delete(ctx))
	}
	return nil
}

func (s *Sandbox) closePorts() {
	if relay := s.manager.options.Relay; relay != nil {
		relay.End(s)
	}
}
