//go:build linux

package native

import (
	"archive/tar"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/users"
)

func TestAnImageOfOneProgramIsUsedAsItIs(t *testing.T) {
	t.Parallel()
	image := imagetest.Static(t)
	users.Each(t, func(t *testing.T, u *users.User) {
		summary := u.Run("create", "My Box", "--image", image)
		require.Contains(t, summary, "driver: native")
		require.Contains(t, summary, "account: root")
		require.Equal(t, u.Kind == users.Single, strings.Contains(summary, "one UID"), summary)
		require.Equal(t, "my-box\n", u.Run("exec", "My Box", "--", "/busybox", "hostname"))
		require.Equal(t, "/workspace\n", u.Run("exec", "My Box", "--", "/busybox", "pwd"))

		require.Empty(t, below(t, pathIn(t, u, "my-box", "generation-*/upper")))
		require.Equal(t, []string{"busybox", "workspace/"}, namesIn(t, u.Run("export", "My Box", "-")))
	})
}

func TestAnImagesVariablesReachCommandsAndNotTheDaemon(t *testing.T) {
	t.Parallel()
	image := busyBox(t, imagetest.Config{WorkingDir: "/srv/app", Env: []string{
		"PATH=/opt/bin:/bin", "spring.profiles.active=dev", "GOMEMLIMIT=no size", "A13N_ENVD_PERMISSIONS=none", "SSL_CERT_DIR=/nowhere",
	}}, imagetest.File("opt/bin/greet", "#!/bin/sh\necho hello\n", 0o755))
	u := users.New(t, users.Range)
	u.Env = append(u.Env, "PRIVATE=mine", "HTTPS_PROXY=http://me:mine@127.0.0.1:9", "GOTRACEBACK=all")
	for _, network := range []string{"none", "public"} {
		u.Run("create", network, "--image", image, "--network", network)
		variables := u.Run("exec", network, "--", "env")
		require.Subset(t, strings.Split(variables, "\n"), []string{"PATH=/opt/bin:/bin", "spring.profiles.active=dev", "GOMEMLIMIT=no size", "HOME=/root"})
		require.NotRegexp(t, "mine|GOTRACEBACK|A13N_", variables)
		require.Equal(t, "hello\n", u.Run("exec", network, "--", "greet"))
		require.Equal(t, "/srv/app\n"+network+"\n", u.Sh(network, "pwd; hostname -i >/dev/null; cat /etc/hostname"))
	}
}

func TestAnImagesUserOwnsAWorkspaceWithTheImagesFiles(t *testing.T) {
	t.Parallel()
	image := busyBox(t, imagetest.Config{User: "app:nogroup"},
		imagetest.Directory("workspace", 0o755), imagetest.Directory("workspace/src", 0o750).OwnedBy(1000, 1000),
		imagetest.File("workspace/src/main", "text\n", 0o640).OwnedBy(1000, 1000), imagetest.Symlink("workspace/link", "src/main"),
		imagetest.Entry{Header: tar.Header{Typeflag: tar.TypeLink, Name: "workspace/twin", Linkname: "workspace/src/main"}},
		imagetest.File("tmp/kept", "in tmp\n", 0o644))
	users.Each(t, func(t *testing.T, u *users.User) {
		if u.Kind == users.Single {
			require.Contains(t, u.Fail("create", "box", "--image", image), "uidmap")
			require.NoDirExists(t, u.Data()+"/sandboxes")
			return
		}
		require.Contains(t, u.Run("create", "box", "--image", image), "account: 1000:65534")
		require.Equal(t, "1000:65534\n1000\n640 2\ntext\nin tmp\n",
			u.Sh("box", "echo $(id -u):$(id -g); stat -c %u .; stat -c '%a %h' src/main; cat link /tmp/kept; echo new >/tmp/kept2"))

		// A rollback neither fills the workspace again nor loses /tmp.
		u.Sh("box", "rm link")
		u.Run("checkpoint", "box", "one")
		u.Run("rollback", "--yes", "box", "one")
		require.Equal(t, "src\ntwin\nnew\n", u.Sh("box", "ls; cat /tmp/kept2"))
		u.Run("reset", "--yes", "box")
		require.Equal(t, "link\nsrc\ntwin\n", u.Sh("box", "ls"))
	})
}

func TestAUserThatTheImageLacksIsRefused(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Range)
	for user, cause := range map[string]string{"ghost": "no such account", "app:ghosts": "no such group", "70000": "beyond your range"} {
		require.Contains(t, u.Fail("create", "box", "--image", busyBox(t, imagetest.Config{User: user})), cause)
	}
}

func TestASandboxKeepsItsOneUIDOnceTheUserHasARange(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Range)
	withUIDMap := u.Env
	u.Env = append(u.Env[:len(u.Env):len(u.Env)], "PATH=/nonexistent")
	require.Contains(t, u.Run("create", "box", "--image", imagetest.BusyBox(t)), "one UID")
	u.Sh("box", "echo kept >/etc/file")
	u.Run("stop", "box")

	u.Env = withUIDMap
	u.Run("fork", "box", "twin")
	for _, name := range []string{"box", "twin"} {
		require.Equal(t, "0\n0\n", u.Sh(name, "stat -c %u /etc/file /bin/busybox"))
	}
}
