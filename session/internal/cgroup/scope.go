package cgroup

import (
	"context"
	"fmt"
	"os"

	"a13n-sandbox/proto/cgroupfs"
)

// Foresee returns the Machine that Settle would return. It changes nothing.
func (m *Machine) Foresee() *Machine {
	if systemd := m.systemd(); systemd != nil {
		return newMachine(systemd.Tops, check)
	}
	return m
}

// Settle moves this process, which must have no children yet, to a delegated scope of its own,
// if its cgroup will not do and systemd can be asked. It returns the Machine to use from then on.
func (m *Machine) Settle() (*Machine, error) {
	systemd := m.systemd()
	if systemd == nil {
		return m, nil
	}
	scope := cgroupfs.Scope{Name: newSessionName() + ".scope", Description: "a13n-envd and its commands", PID: os.Getpid()}
	if err := systemd.Start(context.Background(), scope); err != nil {
		return nil, fmt.Errorf("systemd gave the daemon no cgroup of its own: %w", err)
	}
	return newMachine(locateHomes(), check), nil
}

// systemd returns nil if no scope is needed, or none can be had.
func (m *Machine) systemd() *cgroupfs.Systemd {
	home := m.homes[cgroupfs.Memory]
	if !home.V2 || m.lacks[cgroupfs.Memory] == nil && checkOccupants(home, home.Words("cgroup.procs")) == nil {
		return nil
	}
	systemd, _ := cgroupfs.FindSystemd(cgroupfs.Own()) // m.lacks already names the remedy
	return systemd
}
