package apple

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"

	"a13n-sandbox/cmd/internal/sandbox"
)

// These are states beside [sandbox.Running], [sandbox.Stopped] and "unknown".
const (
	absent   sandbox.State = ""
	stopping sandbox.State = "stopping"
)

// A container is what the program says of one.
type container struct {
	state sandbox.State
	// networks are those that it is attached to, and gateways the Mac's addresses in them.
	networks []netip.Prefix
	gateways []netip.Addr
}

// A listing is a container's JSON. In the older shape Status is only the state, and Networks lie beside it.
type listing struct {
	ID            string
	Configuration struct{ ID string }
	Status        json.RawMessage
	Networks      []attachment
}

// An attachment has an Address in the older shape. Each address has a prefix length.
type attachment struct{ Address, IPv4Address, IPv4Gateway, IPv6Address string }

func unreadable(command string, cause error) error {
	return fmt.Errorf("container %s printed what this release cannot read: %w", command, cause)
}

// parseList refuses all of an answer if it cannot read one entry, which may be a sandbox's.
func parseList(printed string) (map[string]container, error) {
	var listings []listing
	if err := json.Unmarshal([]byte(printed), &listings); err != nil || listings == nil {
		return nil, unreadable("list", cmp.Or(err, errors.New("it is no array")))
	}
	containers := map[string]container{}
	for _, l := range listings {
		var status struct {
			State    string
			Networks []attachment
		}
		if json.Unmarshal(l.Status, &status.State) == nil {
			status.Networks = l.Networks
		} else if err := json.Unmarshal(l.Status, &status); err != nil {
			return nil, unreadable("list", err)
		}
		name, c := cmp.Or(l.ID, l.Configuration.ID), container{state: sandbox.State(status.State)}
		switch {
		case name == "" || c.state == absent:
			return nil, unreadable("list", errors.New("a container has no name or no state"))
		case c.state == "stopped":
			c.state = sandbox.Stopped
		case c.state != sandbox.Running && c.state != stopping:
			c.state = "unknown"
		}
		for _, a := range status.Networks {
			c.attach(a)
		}
		containers[name] = c
	}
	return containers, nil
}

// attach leaves out what it cannot read. A firewall is then refused, or lets less through.
func (c *container) attach(a attachment) {
	if network, err := netip.ParsePrefix(cmp.Or(a.IPv4Address, a.Address)); err == nil {
		c.networks = append(c.networks, network.Masked())
		// The older shape names no gateway, which has a network's first address.
		if gateway, err := netip.ParseAddr(cmp.Or(a.IPv4Gateway, network.Masked().Addr().Next().String())); err == nil && network.Contains(gateway) {
			c.gateways = append(c.gateways, gateway)
		}
	}
	if network, err := netip.ParsePrefix(a.IPv6Address); err == nil {
		c.networks = append(c.networks, network.Masked())
	}
}

func parseStatus(printed string) (string, error) {
	var answer struct{ Status string }
	if err := json.Unmarshal([]byte(printed), &answer); err != nil || answer.Status == "" {
		return "", unreadable("system status", cmp.Or(err, errors.New("it has no status")))
	}
	return answer.Status, nil
}

// parseVersion returns the program's own, which comes before the service's.
func parseVersion(printed string) (string, error) {
	var parts []struct{ Version string }
	if err := json.Unmarshal([]byte(printed), &parts); err != nil || len(parts) == 0 || parts[0].Version == "" {
		return "", unreadable("system version", cmp.Or(err, errors.New("it has no version")))
	}
	return parts[0].Version, nil
}
