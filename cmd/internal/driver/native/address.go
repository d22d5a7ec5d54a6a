//go:build linux

package native

import (
	"cmp"
	"context"
	"errors"
	"net"
	"path"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// address names the generation to another process, such as one that relays for Windows.
func (g generation) address() string { return path.Join(g.folder.name, g.name) }

// Address is what Connect and Await take.
func (p *place) Address() string { return p.generation().address() }

// Address is what Connect takes.
func (d *draft) Address() string { return d.generation().address() }

func (d *Driver) generationAt(address string) generation {
	return generation{folder{d.data, path.Dir(address)}, path.Base(address)}
}

// Connect returns a connection on which the daemon of a Place or a Draft speaks gRPC.
func (d *Driver) Connect(ctx context.Context, address string) (net.Conn, error) {
	conn, err := d.generationAt(address).connect(ctx)
	if isAbsent(err) || errors.Is(err, syscall.ECONNREFUSED) {
		err = errStopped
	}
	return conn, err
}

// Await returns once the daemon that runs there now has ended.
func (d *Driver) Await(address string) error {
	pidfd, _, err := d.generationAt(address).openDaemon()
	if pidfd < 0 {
		return err
	}
	return cmp.Or(awaitEnd(context.Background(), pidfd, time.Hour), unix.Close(pidfd))
}

func (d *Driver) locate(name string) string { return cmp.Or(d.Located[name], name) }
