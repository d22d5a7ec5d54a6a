package cgroup

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"a13n-sandbox/proto/subpath"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"
)

// systemdPatience is how long systemd gets to start a scope.
const systemdPatience = 25 * time.Second

// A manager is the systemd that can give this account a scope.
type manager struct {
	socket string
	// tops are the cgroups below which it makes its units.
	tops set
}

// Foresee tells what could be limited after Settle. It changes nothing.
func (m *Machine) Foresee() *Machine {
	if found := m.manager(); found != nil {
		return newMachine(found.tops, group.check)
	}
	return m
}

// Settle moves this process, which must have no children yet, to a delegated scope of its own,
// if its cgroup will not do and systemd can be asked. It returns the Machine to use from then on.
func (m *Machine) Settle() (*Machine, error) {
	found := m.manager()
	if found == nil {
		return m, nil
	}
	if err := found.startScope(); err != nil {
		return nil, fmt.Errorf("systemd gave the daemon no cgroup of its own: %w", err)
	}
	return newMachine(locateProcess("self"), group.check), nil
}

// manager returns nil if no scope is needed, or none can be had.
func (m *Machine) manager() *manager {
	home := m.homes[Memory]
	unit, inUnit := home.unit()
	if !inUnit || m.lacks[Memory] == nil && home.checkOccupants(home.words("cgroup.procs")) == nil || unit.isServiceToStayIn() {
		return nil
	}
	socket := "/run/systemd/private"
	if uid := os.Geteuid(); uid != 0 {
		socket = filepath.Join(cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), "/run/user/"+strconv.Itoa(uid)), "systemd/private")
	}
	// A systemd outside our PID namespace has no PID here, and would take ours for another process's.
	pid := listenerOf(socket)
	if pid == 0 {
		return nil
	}
	found := &manager{socket: socket, tops: locateProcess(strconv.Itoa(pid))}
	for r, own := range found.tops {
		if filepath.Base(own.path) != "init.scope" {
			return nil
		}
		found.tops[r] = own.parent()
	}
	if home.isCappedBelow(found.tops[Memory]) {
		return nil
	}
	return found
}

// isServiceToStayIn holds for a service of the system, or one that runs this very process:
// its unit may restrict it in ways that a new scope would not.
func (g group) isServiceToStayIn() bool {
	ofAUser := strings.Contains(filepath.Dir(g.path), "/user@")
	return filepath.Ext(g.path) == ".service" && (!ofAUser || os.Getenv("SYSTEMD_EXEC_PID") == strconv.Itoa(os.Getpid()))
}

// isCappedBelow reports whether a move from g to a new cgroup under top would leave a limit on memory or CPU behind.
func (g group) isCappedBelow(top group) bool {
	for ; !subpath.Within(g.path, top.path) && g != g.parent(); g = g.parent() {
		if g.count("memory.max", "") > 0 || g.count("cpu.max", "") > 0 {
			return true
		}
	}
	return false
}

// listenerOf returns the PID of whatever listens at socket, or zero.
func listenerOf(socket string) int {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	if unix.Connect(fd, &unix.SockaddrUnix{Name: socket}) != nil {
		return 0
	}
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0
	}
	return int(peer.Pid)
}

// startScope returns once this process is in the scope, which systemd removes when it is empty.
func (m *manager) startScope() error {
	ctx, cancel := context.WithTimeout(context.Background(), systemdPatience)
	defer cancel()
	conn, err := systemd.NewConnection(func() (*dbus.Conn, error) {
		bus, err := dbus.Dial("unix:path="+dbus.EscapeBusAddressValue(m.socket), dbus.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		return bus, bus.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))}) // cancel closes it
	})
	if err != nil {
		return err
	}
	defer conn.Close()

	name, finished := newSessionName()+".scope", make(chan string, 1)
	if _, err := conn.StartTransientUnitContext(ctx, name, "fail", []systemd.Property{
		systemd.PropDescription("a13n-envd and its commands"),
		systemd.PropPids(uint32(os.Getpid())),
		{Name: "Delegate", Value: dbus.MakeVariant(true)},
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
	}, finished); err != nil {
		return err
	}
	select {
	case result := <-finished:
		if result != "done" {
			return fmt.Errorf("starting %s ended as %q: see the journal", name, result)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
