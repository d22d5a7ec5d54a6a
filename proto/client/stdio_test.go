package client

import (
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// An answer that reaches its caller with no system call that the runtime sees
// leaves no thread to watch the network, for up to a minute.
func TestAHostThatComputesAfterACallStillHearsItsOtherConnections(t *testing.T) {
	dialect, greeting := wire.Dialect{Version: eipv1.Version_EIP_0_3}, new(strings.Builder)
	result := &eipv1.InitializeResult{ProtocolVersion: dialect.ProtocolVersion(), Device: someDevice()}
	answer := wire.AppendResponse(nil, dialect, wire.Envelope{ID: wire.NumberID(1)}, result, nil)
	require.NoError(t, wire.NewStream(nil, greeting, wire.MessageLimits{}).WriteMessage(wire.ControlMessage, answer, nil))

	other, theirs, err := os.Pipe()
	require.NoError(t, err)
	defer other.Close()
	defer theirs.Close()
	var heard atomic.Bool
	go func() {
		_, err := other.Read(make([]byte, 1))
		heard.Store(err == nil)
	}()

	// The pauses let the runtime fall asleep.
	cmd := exec.Command("/bin/sh", "-c", `read request; sleep 0.2; printf %s "$0"; sleep 0.2; echo >&3; cat >/dev/null`, greeting.String())
	cmd.ExtraFiles = []*os.File{theirs}
	device, err := Start(t.Context(), cmd, Options{})
	require.NoError(t, err)
	defer device.Close()
	for start := time.Now(); !heard.Load(); {
		if time.Since(start) > 20*time.Second {
			t.Fatal("nothing watched the network")
		}
	}
}
