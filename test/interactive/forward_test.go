//go:build linux

package interactive

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/procfs"
)

// serveVariable makes the test binary a web server.
const serveVariable = "SANDBOX_TEST_SERVE"

// serve prints its port. It lists its network's interfaces, and echoes a WebSocket.
func serve() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(portOf(listener))
	log.Fatal(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/echo" {
			interfaces, _ := net.Interfaces()
			for _, i := range interfaces {
				if i.Flags&net.FlagUp != 0 {
					_, _ = fmt.Fprintln(w, i.Name)
				}
			}
		} else if socket, err := websocket.Accept(w, r, nil); err == nil {
			conn := websocket.NetConn(r.Context(), socket, websocket.MessageText)
			_, _ = io.Copy(conn, conn)
		}
	})))
}

func portOf(listener net.Listener) uint16 {
	address, _ := listener.Addr().(*net.TCPAddr)
	return address.AddrPort().Port()
}

// listen serves one connection on the loopback, which an unconfined Session shares.
func listen(t *testing.T, handle func(net.Conn)) uint16 {
	listener := try(net.Listen("tcp", "127.0.0.1:0")).ok(t)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			handle(conn)
		}
	}()
	return portOf(listener)
}

type halfCloser interface{ CloseWrite() error }

func TestAPortIsAConnection(t *testing.T) {
	overEveryCarrier(t, func(t *testing.T) {
		s, want := open(t, harness.Config{Limits: harness.Limits{"max_streams": 2}}), try(io.ReadAll(noise(3<<20))).ok(t)
		conn := try(s.DialPort(s.Ctx, listen(t, func(conn net.Conn) {
			all, _ := io.ReadAll(conn) // so it answers only after a half-close
			_, _ = conn.Write(all)
		}))).ok(t)
		require.NoError(t, conn.SetReadDeadline(time.Now()))
		require.ErrorIs(t, try(conn.Read(make([]byte, 1))).err, os.ErrDeadlineExceeded)
		require.NoError(t, conn.SetReadDeadline(time.Time{}))
		try(conn.Write(want)).ok(t)
		half, _ := conn.(halfCloser)
		require.NoError(t, half.CloseWrite())
		require.True(t, bytes.Equal(want, try(io.ReadAll(conn)).ok(t)))
		require.NoError(t, conn.Close())
		require.ErrorIs(t, try(conn.Read(make([]byte, 1))).err, net.ErrClosed)

		// Each dial needs both of the streams that the last one had.
		arrived := make(chan string)
		conn = try(s.DialPort(s.Ctx, listen(t, func(conn net.Conn) {
			all, _ := io.ReadAll(conn)
			arrived <- string(all)
		}))).ok(t)
		try(io.WriteString(conn, "last words")).ok(t)
		require.NoError(t, conn.Close())
		require.Equal(t, "last words", <-arrived)

		conn = try(s.DialPort(s.Ctx, listen(t, func(conn net.Conn) {
			_, _ = conn.Read(make([]byte, 1))
			socket, _ := conn.(*net.TCPConn)
			_ = socket.SetLinger(0)
		}))).ok(t)
		try(io.WriteString(conn, "x")).ok(t)
		require.Error(t, try(io.ReadAll(conn)).err, "a reset is no clean end")
		require.NoError(t, conn.Close())

		try(s.DialPort(s.Ctx, reservePort(t))).fails(t, eipv1.ErrorType_NOT_FOUND_OR_DENIED)
	})
}

// reservePort returns a port that is the test's, and on which nothing listens.
func reservePort(t *testing.T) uint16 {
	fd := try(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)).ok(t)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	require.NoError(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, _ := try(syscall.Getsockname(fd)).ok(t).(*syscall.SockaddrInet4)
	return uint16(address.Port)
}

func TestASecondProcessForwardsIntoASessionWithNoNetwork(t *testing.T) {
	t.Parallel()
	harness.NeedNamespaces(t)
	curl := needProgram(t, "curl")
	harness.Over(t, []harness.Carrier{harness.HTTP, harness.GRPC}, func(t *testing.T) {
		server, ctx := harness.Serve(t, harness.Config{Env: []string{"A13N_ENVD_EGRESS_ENABLED=true"}}), harness.Context(t)
		options := client.SessionOptions{Configuration: &eipv1.SessionConfiguration{EgressMode: eipv1.EgressMode_DENY}}
		session := try(server.Connect(t, newest).OpenSession(ctx, options)).ok(t)
		id, program := session.Descriptor().GetSessionId(), filepath.Join(server.Workspace, "server")
		require.NoError(t, session.CopyIn(ctx, try(os.Executable()).ok(t), program, nil))

		first := at(t, server, "exec", "--session", id, "-e", serveVariable+"=1", "--", program).start(t)
		awaitText(t, first.stdout, "\n")
		second := at(t, server, "forward", "--session", id, "0:"+strings.TrimSpace(first.stdout.String())).start(t)
		awaitText(t, second.stdout, "\n")
		address := strings.Fields(second.stdout.String())[1]
		require.Regexp(t, `^127\.0\.0\.1:\d+$`, address)

		fetch := func() ([]byte, error) {
			return exec.CommandContext(ctx, curl, "-sS", "--noproxy", "*", "http://"+address).Output()
		}
		require.Equal(t, "lo\n", string(try(fetch()).ok(t)))
		socket, _, err := websocket.Dial(ctx, "ws://"+address+"/echo", nil) //nolint:bodyclose // it has none
		require.NoError(t, err)
		defer func() { _ = socket.CloseNow() }()
		for _, message := range []string{"ping", "and again"} {
			require.NoError(t, socket.Write(ctx, websocket.MessageText, []byte(message)))
			_, echo, err := socket.Read(ctx)
			require.NoError(t, err)
			require.Equal(t, message, string(echo))
		}

		require.NoError(t, first.Process.Signal(syscall.SIGTERM))
		require.Equal(t, 143, first.exitCode(t))
		require.Error(t, try(fetch()).err)
		awaitText(t, second.stderr, "nothing listens on port")
		require.NoError(t, session.Close(ctx))
		require.Error(t, try(fetch()).err)
		second.fails(t, "the Session has ended")
	})
}

func TestAForwardEndsWithTheDaemonThatItStarted(t *testing.T) {
	t.Parallel()
	c := newCLI(t, "forward", "--local", fmt.Sprint("0:", reservePort(t))).start(t)
	awaitText(t, c.stdout, "\n")
	for _, p := range procfs.Descendants(c.Process.Pid) {
		_ = syscall.Kill(p.PID, syscall.SIGKILL) // the worker may have left with the daemon
	}
	conn := try(net.Dial("tcp", strings.Fields(c.stdout.String())[1])).ok(t)
	defer conn.Close()
	c.fails(t, "a13n-envd ended with signal: killed")
}
