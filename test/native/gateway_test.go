//go:build linux

package native

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/procfs"
	"a13n-sandbox/test/internal/users"
)

func TestASandboxsGatewayHasNoRightsAndItsEndIsExplained(t *testing.T) {
	t.Parallel()
	image := imagetest.BusyBox(t)
	users.Each(t, func(t *testing.T, u *users.User) {
		u.Run("create", "box", "--image", image, "--allow-host", "ok.test")
		defer u.Run("delete", "--yes", "box")
		daemon := daemonOf(t, u, "box")
		require.Empty(t, harness.Gateways(daemon))
		const lookUp = "nslookup -type=a ok.test" // which the gateway answers by itself
		require.Contains(t, u.Sh("box", lookUp), "29.213.")

		gateway := harness.OnlyGateway(t, daemon)
		uid, daemonUID := harness.RequireNoRights(t, gateway, daemon), strings.Fields(procfs.Status(fmt.Sprint("/proc/", daemon))["Uid"])[0]
		require.NotZero(t, uid)
		require.Equal(t, u.Kind == users.Single, strconv.Itoa(uid) == daemonUID, "it has the daemon's UID only where there is no other")

		// A checkpoint holds every process still, and so must be able to trace this one.
		u.Run("checkpoint", "box", "one")
		require.Contains(t, u.Sh("box", lookUp), "29.213.")
		require.Equal(t, gateway, harness.OnlyGateway(t, daemon))

		require.NoError(t, unix.Kill(gateway, unix.SIGKILL))
		harness.Until(t, "the user is told", func() bool {
			told, _ := u.Command("exec", "box", "--", "true").CombinedOutput()
			return strings.Contains(string(told), "its network is closed")
		})
		u.Run("stop", "box")
		require.Contains(t, u.Sh("box", lookUp), "29.213.")
	})
}

// There the daemon itself has no capability, and no ID but one.
func TestTheGatewayOfAHostImageHasNoRights(t *testing.T) {
	t.Parallel()
	needPrograms(t, "getent")
	users.Each(t, func(t *testing.T, u *users.User) {
		u.Run("create", "box", "--image", "host", "--allow-host", "ok.test")
		defer u.Run("delete", "--yes", "box")
		require.Contains(t, u.Sh("box", "getent hosts ok.test"), "29.213.")
		daemon := daemonOf(t, u, "box")
		require.NotZero(t, harness.RequireNoRights(t, harness.OnlyGateway(t, daemon), daemon))
	}, users.Root, users.Range)
}
