//go:build linux

package e2e

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	"a13n-sandbox/test/internal/harness"
)

func TestAWorkerDoesNotInitializeWhatOnlyTheDaemonUses(t *testing.T) {
	t.Parallel()
	initializers := func(argument string) string {
		cmd := exec.Command(harness.Binary(t, "a13n-envd"), argument)
		cmd.Env = []string{"GODEBUG=inittrace=1", harness.RaceSettings}
		output, _ := cmd.CombinedOutput() // a worker with no link fails
		return string(output)
	}
	daemon, worker := initializers("--version"), initializers("session-worker")
	assert.Contains(t, worker, "session-worker is for the daemon's own use")
	for _, path := range []string{"crypto/tls", "net/http", "google.golang.org/grpc", "go.uber.org/zap", "github.com/godbus/dbus/v5"} {
		assert.Contains(t, daemon, "init "+path+" @")
		assert.NotContains(t, worker, "init "+path+" @", "see package early")
	}
}
