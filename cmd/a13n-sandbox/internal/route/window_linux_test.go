package route

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/wincmd/wincmdtest"
)

func TestALaunchSucceedsOnlyIfThatWasSeen(t *testing.T) {
	wincmdtest.UseWSB(t)
	wsb := wincmdtest.NewWSB(t)
	project := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(project, "setup.exe"), nil, 0o600))
	_, err := Choose(UntrustedWindows, "windows", []string{"payload", "memory"})
	require.EqualError(t, err, "untrusted_windows cannot enforce --memory in Windows Sandbox: leave it out")
	chosen, err := Choose(UntrustedWindows, "windows", []string{"payload"})
	require.NoError(t, err)

	for _, c := range []struct {
		exit, outcome string
		timeout       time.Duration
		code          int
	}{
		{"0", "exit code 0", 0, 0}, {"3010", "exit code 3010", 0, 3010},
		{"closed", "unknown", 0, exit.OwnFailure}, {"never", "unknown", time.Millisecond, exit.TimedOut},
	} {
		wsb.Unset("running")
		wsb.Set("exit", c.exit)
		once := &sandbox.Once{Argv: []string{"setup.exe"}, Directory: project, Payloads: []string{"setup.exe"}, Timeout: c.timeout}
		launch, err := chosen.Prepare(t.Context(), sandbox.Spec{Once: once}, Archives{})
		require.NoError(t, err)
		var stdout, stderr strings.Builder
		require.Equal(t, c.code, exit.CodeOf(launch.runInWindow(t.Context(), &stdout, &stderr)), c.exit)
		require.Regexp(t, `^launched +[-0-9a-f]{36}\ncleanup_path +/.*/a13n-sandbox-wsb-\d+\noutcome +`+c.outcome+`\n$`, stdout.String())
		require.Contains(t, stderr.String(), "cleanup_path")
	}
}
