//go:build linux

package steer

import (
	"crypto/rand"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
)

// The engine's network is not the mocks', so this only looks names up, which the gateway answers by itself.
func TestAContainerGainsTheGatewayOnlyWithConsent(t *testing.T) {
	t.Parallel()
	u, image := users.New(t, users.Root), harness.NeedImage(t)
	engine, err := exec.LookPath("docker")
	require.NoError(t, err)
	u.Env = append(u.Env, "A13N_SANDBOX_ENGINE="+engine, "DOCKER_HOST="+os.Getenv("DOCKER_HOST"), "A13N_SANDBOX_IMAGE="+image)
	name := "steer-" + strings.ToLower(rand.Text()[:8])
	t.Cleanup(func() { _ = u.Command("delete", "--yes", name).Run() })
	u.Run("create", name, "--driver", "container", "--network", "none")
	u.Sh(name, `echo kept >/workspace/file; ! sudo sh -c 'echo >/proc/1/fd/2' 2>/dev/null`)
	u.Run("exec", name, "--", "uname")

	require.Contains(t, u.Fail("allow", name, "one.test"), "SYS_ADMIN")
	require.Contains(t, u.Fail("deny", name, "two.test"), "SYS_ADMIN", "it would be forgotten")
	require.Contains(t, u.Run("network", name), "network: none")
	u.Run("allow", name, "one.test", "--yes")
	require.Equal(t, "kept\n", u.Sh(name, "getent hosts one.test >/dev/null; cat /workspace/file"))

	u.Run("deny", name, "one.test")
	require.Contains(t, u.Fail("exec", name, "--", "getent", "hosts", "one.test"), "one.test is in the deny-list")
	log := u.Run("audit", name)
	require.Contains(t, log, "uname", "of the container that was replaced")
	require.Contains(t, log, "deny-list")
}
