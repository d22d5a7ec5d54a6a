//go:build linux

package native

import (
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/users"
)

func TestAnyAccountWorksBesideTheSandboxsOwn(t *testing.T) {
	t.Parallel()
	image := busyBox(t, imagetest.Config{User: "app", Env: []string{"HOME=/data", "KEPT=yes"}},
		imagetest.File("etc/group", "root:x:0:\napp:x:1000:\nstaff:x:50:nobody\nunmapped:x:4000000000:nobody,app\nnogroup:x:65534:\n", 0o644))
	users.Each(t, func(t *testing.T, u *users.User) {
		u.Run("create", "box", "--image", image)
		as := func(user, script string) string {
			return u.Run("exec", "box", "--user", user, "--", "sh", "-ec", script)
		}

		const who = `echo $(id -u) $(id -G) $HOME ${USER-none} $KEPT`
		require.Equal(t, "1000 1000 /data app yes\n", u.Sh("box", who))
		for user, want := range map[string]string{
			"root": "0 0 /root root yes", "1000": "1000 1000 /data app yes", "nobody": "65534 65534 50 / nobody yes",
			"nobody:app": "65534 1000 / nobody yes", "1234": "1234 0 / none yes",
		} {
			require.Equal(t, want+"\n", as(user, who), user)
		}
		for user, cause := range map[string]string{"ghost": "no account", "app:ghosts": "no group", "4000000000": "does not map", "app:": "not NAME"} {
			require.Contains(t, u.Fail("exec", "box", "--user", user, "--", "true"), cause)
		}
		as("root", "echo late:x:51:nobody >>/etc/group")
		require.Equal(t, "65534 50 51\n", as("nobody", "id -G"))

		const place = "for kind in mnt pid ipc net; do readlink /proc/self/ns/$kind; done; grep -E '^(CapBnd|Seccomp):' /proc/self/status; ls /dev"
		require.Equal(t, u.Sh("box", place), as("root", place))
		as("root", "echo served >/tmp/index.html; httpd -p 127.0.0.1:80 -h /tmp")
		require.Equal(t, "served\n", u.Sh("box", "wget -qO- http://localhost/"))

		u.Run("cp", "--user", "root", u.WriteFile("note", "text\n", 0o600), "box:/etc/note")
		require.Equal(t, "0 600\n", u.Sh("box", "stat -c '%u %a' /etc/note"))
		u.Fail("cp", "box:/etc/note", "copy")
		require.Contains(t, u.Run("cp", "--user", "root", "box:/etc/note", "-"), "text\n")

		// An account that cannot enter the working directory can still work elsewhere.
		u.Sh("box", "chmod 700 /workspace")
		require.Contains(t, u.Fail("exec", "box", "--user", "2000", "--", "true"), "cannot work in")
		require.Equal(t, "/tmp\n", u.Run("exec", "box", "--user", "2000", "-w", "/tmp", "--", "pwd"))

		as("root", "chmod 755 /workspace; cp /bin/busybox /su; chmod 4755 /su; sed -i s/^root:x:/root::/ /etc/passwd")
		require.Equal(t, "0\n", as("nobody", "/su root -c 'id -u'"), "a set-user-ID program")

		u.Run("session", "close", "box")
		require.NotContains(t, as("root", "ps"), "httpd")
	}, users.Root, users.Range)
}

func TestAnImageOfOneProgramHasTerminalsCopiesAndAccounts(t *testing.T) {
	t.Parallel()
	image := imagetest.Static(t)
	users.Each(t, func(t *testing.T, u *users.User) {
		u.Run("create", "box", "--image", image)
		keyboard, terminal, err := pty.Open()
		require.NoError(t, err)
		defer keyboard.Close()
		defer terminal.Close()
		tty := u.Command("exec", "box", "--tty", "--", "/busybox", "tty")
		tty.Stdin = terminal
		printed, err := tty.CombinedOutput()
		require.NoError(t, err, "%s", printed)
		require.Contains(t, string(printed), "/dev/pts/")
		require.Contains(t, u.Fail("shell", "box"), "has no shell")

		u.Run("cp", "--user", "root", u.WriteFile("note", "text\n", 0o644), "box:/tmp/note")
		require.Equal(t, "text\n", u.Run("exec", "box", "--", "/busybox", "cat", "/tmp/note"))
		require.Contains(t, u.Run("exec", "box", "--", "/busybox", "sh", "-c", "/busybox cat $SSL_CERT_FILE"), "BEGIN CERTIFICATE")

		id := []string{"exec", "box", "--user", "65532:65532", "--", "/busybox", "id"}
		if u.Kind == users.Single {
			require.Contains(t, u.Fail(id...), "uidmap")
		} else {
			require.True(t, strings.HasPrefix(u.Run(id...), "uid=65532 gid=65532"))
		}
	}, users.Range, users.Single)
}
