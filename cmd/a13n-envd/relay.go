package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/daemon/config"
	"a13n-sandbox/proto/sharedfile"
)

// relay lets whoever may run a command as the daemon's user, as through docker exec, speak gRPC to it.
const relay config.Command = "relay"

const (
	socketVariable = "A13N_ENVD_GRPC_SOCKET"
	// A relay may be started right after its container, before the daemon listens.
	listenPatience = 15 * time.Second
	listenPause    = 5 * time.Millisecond
	// relayBufferBytes takes all that the socket holds in one read.
	relayBufferBytes = 256 << 10
)

func runRelay(args []string) error {
	path, patience := os.Getenv(socketVariable), listenPatience
	var err error
	switch {
	case len(args) == 2 && (args[0] == launch.RelayTo || args[0] == launch.RelayNow):
		// Forbid inspection: in a pod the relay's environment has the cluster's variables, which root in the sandbox could otherwise read.
		if path, err = args[1], unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); args[0] == launch.RelayNow {
			patience = 0
		}
	case path == "" || len(args) > 0 && (len(args) != 2 || args[0] != "--firewall"):
		err = errors.New("relay takes only --firewall STAMP, and finds the daemon through " + socketVariable)
	case len(args) > 0:
		err = checkFirewall(args[1])
	}
	if err != nil {
		return err
	}
	socket, err := awaitSocket(path, patience)
	if err != nil {
		return fmt.Errorf("cannot reach the daemon: %w", err)
	}
	defer socket.Close()
	go func() {
		_, _ = io.Copy(socket, sharedfile.Of(os.Stdin)) // after any end or error, CloseWrite makes the daemon hang up
		_ = socket.CloseWrite()
	}()
	_, err = io.CopyBuffer(sharedfile.Of(os.Stdout), socket, make([]byte, relayBufferBytes))
	return err
}

func awaitSocket(path string, patience time.Duration) (*net.UnixConn, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(listenPause) {
		socket, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
		if early := errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ECONNREFUSED); !early || time.Now().After(deadline) {
			return socket, err
		}
	}
}
