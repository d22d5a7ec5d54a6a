//go:build linux

package native

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/users"
)

func requireNoSandboxIsLeft(t *testing.T, u *users.User) {
	t.Helper()
	for _, pattern := range []string{"sandboxes/*", "folders/*"} {
		left, err := filepath.Glob(filepath.Join(u.Data(), pattern))
		require.NoError(t, err)
		require.Empty(t, left)
	}
}

func TestDoctorLeadsASandboxThroughItsLife(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Range)
	report := u.Run("doctor", "--test")
	for _, check := range []string{"plan", "create", "exec", "terminal", "copy", "undo", "rollback", "restart", "reset", "public", "policy", "delete"} {
		require.Regexp(t, "(?m)^"+check+" +ok ", report)
	}
	require.Contains(t, report, "The native driver has passed")
	requireNoSandboxIsLeft(t, u)
}

func TestDoctorDeletesItsSandboxAfterAFailureOrAnInterrupt(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Single)
	withShell := func(script string) string {
		return imagetest.BusyBox(t, imagetest.File("bin/sh", "#!/bin/busybox ash\n"+script, 0o755))
	}
	require.Regexp(t, `(?s)exec +FAILED .*"wrong\\n\|\|0".*\ndelete +ok .*has not passed`, u.Fail("doctor", "--test", "--image", withShell("echo wrong")))
	requireNoSandboxIsLeft(t, u)

	hanging := u.Command("doctor", "--test", "--image", withShell("exec sleep 1000000"))
	stdout, err := hanging.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, hanging.Start())
	lines := bufio.NewReader(stdout)
	for _, want := range []string{"^a13n-sandbox ", "^plan +ok ", "^create +ok "} {
		line, _ := lines.ReadString('\n')
		require.Regexp(t, want, line)
	}
	require.NoError(t, hanging.Process.Signal(os.Interrupt))
	rest, err := io.ReadAll(lines)
	require.NoError(t, err)
	require.EqualError(t, hanging.Wait(), "exit status 1")
	require.Regexp(t, `(?m)^delete +ok `, string(rest))
	requireNoSandboxIsLeft(t, u)
}
