//go:build linux

package faults

import (
	"bufio"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/client"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

// sharedEnds are a child's stdin and stdout, which the test holds too, and their other ends.
type sharedEnds struct{ stdin, stdout, feed, drain *os.File }

func share(t *testing.T, cmd *exec.Cmd, sockets bool) sharedEnds {
	pair := func(childEnd int) (childs, ours *os.File) {
		var fds [2]int
		var err error
		if sockets {
			fds, err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		} else {
			err = unix.Pipe2(fds[:], unix.O_CLOEXEC)
		}
		require.NoError(t, err)
		require.NoError(t, unix.SetNonblock(fds[1-childEnd], true))
		childs, ours = os.NewFile(uintptr(fds[childEnd]), "child's"), os.NewFile(uintptr(fds[1-childEnd]), "ours")
		require.NoError(t, ours.SetDeadline(time.Now().Add(harness.Patience)))
		t.Cleanup(func() { _, _ = childs.Close(), ours.Close() })
		return childs, ours
	}
	var ends sharedEnds
	ends.stdin, ends.feed = pair(0)
	ends.stdout, ends.drain = pair(1)
	cmd.Stdin, cmd.Stdout = ends.stdin, ends.stdout
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill() }) // it has usually exited
	return ends
}

// flip checks that nobody else has changed the mode, and then changes it.
func (e sharedEnds) flip(t *testing.T, nonblocking bool) {
	t.Helper()
	for _, file := range []*os.File{e.stdin, e.stdout} {
		flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
		require.NoError(t, err)
		require.Equal(t, !nonblocking, flags&unix.O_NONBLOCK != 0, "the child changed O_NONBLOCK")
		require.NoError(t, unix.SetNonblock(int(file.Fd()), nonblocking))
	}
}

func (e sharedEnds) connect(t *testing.T, launch *harness.Launch) *harness.Session {
	stream := wire.NewStream(e.drain, e.feed, wire.MessageLimits{ControlBytes: 1 << 20, DataBytes: 1 << 20})
	device, err := client.Connect(harness.Context(t), pipes{stream, e.drain}, client.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = device.Close() }) // its daemon has gone
	return (&harness.Daemon{Launch: launch, Device: device}).Open(t)
}

func TestTheDaemonIgnoresWhatOthersDoToTheModeOfItsStdio(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ sockets, ordinary bool }{"pipes": {}, "another user's pipes": {ordinary: true}, "sockets": {true, true}} {
		t.Run(name, func(t *testing.T) {
			launch := harness.Prepare(t, harness.Config{Ordinary: c.ordinary})
			ends := share(t, launch.Cmd, c.sockets)
			s := ends.connect(t, launch)
			for _, nonblocking := range []bool{true, false, true, false} {
				ends.flip(t, nonblocking)
				require.Len(t, s.Sh(t, "head -c 2000000 /dev/zero"), 2_000_000)
			}
			require.NoError(t, launch.Cmd.Process.Signal(syscall.SIGTERM))
			require.NoError(t, launch.Cmd.Wait())
			ends.flip(t, true)
		})
	}
}

func TestTheCLIAndTheRelayGoOnWhenAnotherHolderMakesTheirStdioNonBlocking(t *testing.T) {
	t.Parallel()
	launch, ctx := harness.Prepare(t, harness.Config{}), harness.Context(t)
	cli := exec.CommandContext(ctx, harness.Binary(t, "a13n-sandbox"), "exec", "--local", "--", "cat")
	cli.Env, cli.Dir = slices.Concat(launch.Cmd.Env, []string{"HOME=" + launch.Cmd.Dir}), launch.Workspace

	socket := t.TempDir() + "/echo"
	echoOn(t, socket)
	relay := exec.CommandContext(ctx, harness.Binary(t, "a13n-envd"), "relay")
	relay.Env = []string{"A13N_ENVD_GRPC_SOCKET=" + socket, harness.RaceSettings}

	for _, cmd := range []*exec.Cmd{cli, relay} {
		cmd.Stderr = launch.Log
		ends := share(t, cmd, false)
		echoes := bufio.NewReader(ends.drain)
		for i, line := range []string{"first\n", "second\n", strings.Repeat("x", 1<<20) + "\n"} {
			go func() { _, _ = ends.feed.WriteString(line) }() // a failure shows as a missing echo
			echoed, err := echoes.ReadString('\n')
			require.NoError(t, err)
			require.True(t, line == echoed)
			if i == 0 {
				ends.flip(t, true)
			}
		}
		require.NoError(t, ends.feed.Close())
		require.NoError(t, cmd.Wait())
	}
}

func echoOn(t *testing.T, socket string) {
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}
	}()
}
