//go:build linux

package deploy

import (
	"context"
	"net"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A network is a container that holds a namespace with only loopback, for other containers and the test to share.
type network struct {
	t         *testing.T
	container string
	namespace *os.File
}

func newNetwork(t *testing.T) network {
	container := run(t, "docker", "run", "--detach", "--rm", "--network=none", "--sysctl=net.ipv6.conf.lo.disable_ipv6=0", "--name="+newName(), image, "sleep", "3600")
	t.Cleanup(func() { run(t, "docker", "rm", "--force", container) })
	namespace, err := os.Open("/proc/" + run(t, "docker", "inspect", "--format={{.State.Pid}}", container) + "/ns/net")
	require.NoError(t, err)
	t.Cleanup(func() { _ = namespace.Close() })
	return network{t, container, namespace}
}

// mode is how Docker names the network.
func (n network) mode() string { return "container:" + n.container }

// enter runs makeSocket in the namespace, on a thread that ends with it.
func (n network) enter(makeSocket func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := unix.Setns(int(n.namespace.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			err = makeSocket()
		}
		done <- err
	}()
	return <-done
}

func (n network) listen() (listener net.Listener) {
	require.NoError(n.t, n.enter(func() (err error) {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		return err
	}))
	return listener
}

// dial does not use 127.0.0.1, so that it misses a listener which a kubelet or a Host would.
func (n network) dial(ctx context.Context, port string) (conn net.Conn, err error) {
	err = n.enter(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", "127.0.0.2:"+port)
		return err
	})
	return conn, err
}
