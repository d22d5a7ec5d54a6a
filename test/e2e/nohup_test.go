package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

func TestUnderNohupAHangupEndsNothingAndCommandsStillFeelIt(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Launcher: []string{"sh", "-c", `trap '' HUP; exec "$@"`, "sh"}, Carrier: harness.Stdio})
	require.NoError(t, s.Cmd.Process.Signal(syscall.SIGHUP))
	harness.Until(t, "the signal is taken", func() bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Cmd.Process.Pid))
		return err == nil && strings.Contains(string(status), "ShdPnd:\t0000000000000000")
	})
	for range 10 {
		require.Equal(t, eipv1.Phase_SIGNALED, s.Exec(t, harness.Sh("kill -HUP $$")).GetStatus().GetPhase())
	}
	require.NotContains(t, s.Log.String(), "shutting down")
}
