package cgroupfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/subpath"
)

// systemdPatience is how long systemd gets to start a scope.
const systemdPatience = 25 * time.Second

// ErrNoSystemd means that no service manager of this account's can be reached.
var ErrNoSystemd = errors.New("no systemd answers for this account")

// A Systemd is the service manager that can give this account a scope.
type Systemd struct {
	socket string
	// Tops are the cgroups below which it makes its units.
	Tops Set
}

// FindSystemd takes this process's Place. It fails if what is there should not leave for a new scope, too.
func FindSystemd(own Place) (*Systemd, error) {
	unit := unitOf(own.tracked)
	if unit == "" {
		return nil, ErrNoSystemd
	} else if isServiceToStayIn(unit) {
		return nil, fmt.Errorf("a new scope would leave the restrictions of %s behind", filepath.Base(unit))
	}
	socket := "/run/systemd/private"
	if uid := os.Geteuid(); uid != 0 {
		socket = filepath.Join(cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), "/run/user/"+strconv.Itoa(uid)), "systemd/private")
	}
	// A systemd outside our PID namespace has no PID here, and would take ours for another process's.
	pid := listenerOf(socket)
	if pid == 0 {
		return nil, ErrNoSystemd
	}
	its := Locate(pid)
	if filepath.Base(its.tracked) != "init.scope" {
		return nil, ErrNoSystemd
	}
	s := &Systemd{socket: socket, Tops: its.Groups}
	for r, g := range s.Tops {
		if filepath.Base(g.Path) == "init.scope" { // on v1, only for the controllers that it uses
			s.Tops[r] = g.Parent()
		}
	}
	for g := own.Groups[Memory]; g.V2 && !subpath.Within(g.Path, s.Tops[Memory].Path) && g != g.Parent(); g = g.Parent() {
		if g.IsCapped() {
			return nil, fmt.Errorf("a new scope would leave the limits of %s behind", filepath.Base(g.Path))
		}
	}
	return s, nil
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

// A Scope is a delegated unit, which systemd removes when it is empty and does not stop at a memory kill.
type Scope struct {
	// Name ends in ".scope".
	Name, Description string
	PID               int
	// Limits, unless nil, replace systemd's defaults. It passes over, with no error, any that it cannot set.
	Limits *Limits
}

func (s Scope) properties() []systemd.Property {
	properties := []systemd.Property{
		systemd.PropDescription(s.Description),
		systemd.PropPids(uint32(s.PID)),
		{Name: "Delegate", Value: dbus.MakeVariant(true)},
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
	}
	if s.Limits == nil {
		return properties
	}
	set := func(name string, amount uint64) {
		properties = append(properties, systemd.Property{Name: name, Value: dbus.MakeVariant(amount)})
	}
	set("TasksMax", cmp.Or(Processes.clamp(s.Limits[Processes]), math.MaxUint64))
	if bytes := Memory.clamp(s.Limits[Memory]); bytes > 0 {
		set("MemoryMax", bytes)
		set("MemorySwapMax", 0)
	}
	if millicores := CPURate.clamp(s.Limits[CPURate]); millicores > 0 {
		set("CPUQuotaPerSecUSec", (millicores+9)/10*10_000) // over a reload, systemd keeps only whole percents
	}
	return properties
}

// Start returns once the scope has its process.
func (s *Systemd) Start(ctx context.Context, scope Scope) error {
	ctx, cancel := context.WithTimeout(ctx, systemdPatience)
	defer cancel()
	conn, err := systemd.NewConnection(func() (*dbus.Conn, error) {
		bus, err := dbus.Dial("unix:path="+dbus.EscapeBusAddressValue(s.socket), dbus.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		return bus, bus.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))}) // cancel closes it
	})
	if err != nil {
		return err
	}
	defer conn.Close()

	finished := make(chan string, 1)
	if _, err := conn.StartTransientUnitContext(ctx, scope.Name, "fail", scope.properties(), finished); err != nil {
		return err
	}
	select {
	case result := <-finished:
		if result != "done" {
			return fmt.Errorf("starting %s ended as %q: see the journal", scope.Name, result)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
