//go:build linux

package steer

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAMisspeltNameIsNeverTakenForAHost(t *testing.T) {
	u, _ := newUser(t)
	u.WriteFile("demo/file", "", 0o644)
	inProject := *u
	inProject.Adjust = func(cmd *exec.Cmd) { cmd.Dir = filepath.Join(u.Home, "demo") }
	inProject.Run("run", "--", "true")
	require.Contains(t, inProject.Run("allow", "one.test"), "one.test")
	for _, args := range [][]string{{"allow", "dmeo", "two.test"}, {"approve", "dmeo", "--list"}, {"approve", "dmeo", "--wait"}} {
		require.Contains(t, inProject.Fail(args...), "there is no sandbox", args)
	}
	require.Contains(t, inProject.Fail("approve", "dmeo"), `"dmeo" names no sandbox`)

	u.Run("create", "my.box", "--image", "host")
	require.Contains(t, inProject.Fail("allow", "my.bxo", "two.test"), "there is no sandbox")
	require.NotContains(t, u.Run("network", "demo"), "two.test")
}

func TestADenialThatTheUserHasRuledOnHasNoRemedy(t *testing.T) {
	u, _ := newUser(t)
	u.Run("create", "box", "--image", "host", "--network", "none")
	u.Sh("box", "for host in timed.test a.denied.test other.test; do getent hosts $host || true; done")
	u.Run("allow", "box", "timed.test", "--for", "1h")
	u.Run("deny", "box", "*.denied.test")
	require.Regexp(t, `To allow what was denied:\n  a13n-sandbox allow box other.test\n$`, u.Run("network", "box"))
}

func TestANamedSandboxRefusesPermissionRules(t *testing.T) {
	u, _ := newUser(t)
	u.Run("create", "box", "--image", "host")
	for variable, value := range map[string]string{
		"A13N_ENVD_PERMISSIONS": "read-only", "A13N_ENVD_PERMISSIONS_ASK": "file.remove", "A13N_ENVD_CONFIG_JSON": `{"permissions":{"deny":["shell.*"]}}`,
	} {
		strict := *u
		strict.Env = slices.Concat(u.Env, []string{variable + "=" + value})
		require.Contains(t, strict.Fail("create", "other", "--image", "host"), variable+" has permission rules")
		require.Contains(t, strict.Fail("exec", "box", "--", "true"), variable+" has permission rules")
		require.Contains(t, strict.Run("list"), "box")
	}
	u.Env = append(u.Env, `A13N_ENVD_CONFIG_JSON={"permissions":{"denied":["shell.*"]}}`)
	require.Contains(t, u.Fail("exec", "box", "--", "true"), "has permission rules")
	u.Env = append(u.Env, "A13N_ENVD_PERMISSIONS=all", `A13N_ENVD_CONFIG_JSON={"permissions":{"mode":"all","deny":[]}}`)
	u.Run("exec", "box", "--", "true")
}
