//go:build linux

package native

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
)

// renamed moves a directory. mv copies one that it cannot rename, and then the open file is no longer the one that has the name.
func renamed(from, to string) string {
	return fmt.Sprintf("exec 3>>%[1]s/file; mv %[1]s %[2]s; echo renamed >&3; cat %[2]s/file", from, to)
}

func TestEachAccountRenamesTheImagesDirectoriesWithItsOwnRights(t *testing.T) {
	t.Parallel()
	image := imagetest.BusyBox(t,
		imagetest.Directory("opt/old", 0o750).OwnedBy(7, 8), imagetest.File("opt/old/file", "", 0o644), imagetest.File("opt/old/tool", "", 0o4755).OwnedBy(9, 9),
		imagetest.Symlink("link", "/opt"), imagetest.Directory("srv", 0o755).OwnedBy(1000, 1000),
		imagetest.Directory("srv/mine", 0o755).OwnedBy(1000, 1000), imagetest.File("srv/mine/file", "", 0o644).OwnedBy(1000, 1000),
		imagetest.Directory("srv/roots", 0o700), imagetest.File("srv/roots/file", "private\n", 0o644))
	users.Each(t, func(t *testing.T, u *users.User) {
		u.Run("create", "box", "--image", image)
		const describe = "; stat -c '%a %u:%g %Y' . tool"
		before := u.Sh("box", "cd /opt/old"+describe)
		require.Equal(t, "renamed\n", u.Sh("box", renamed("../link/old", "/opt/new")))
		if u.Kind != users.Single {
			require.Equal(t, "renamed\n", u.Run("exec", "box", "--user", "app", "--", "sh", "-ec", renamed("/srv/mine", "/srv/moved")))
			u.Fail("exec", "box", "--user", "app", "--", "mv", "/srv/roots", "/srv/taken")
			require.Equal(t, "private\n", u.Sh("box", "cat /srv/roots/file"))
		}

		u.Run("checkpoint", "box", "moved")
		u.Sh("box", "mv /opt/new /opt/old")
		u.Run("rollback", "--yes", "box", "moved")
		require.Equal(t, "new\n"+before, u.Sh("box", "ls -A /opt; cd /opt/new"+describe))
		names := namesIn(t, u.Run("export", "box", "-"))
		require.Contains(t, names, "opt/new/tool")
		require.NotContains(t, names, "opt/old/")
	})
}

func TestARenameLosesNoFileToAKillOrAFullDisk(t *testing.T) {
	t.Parallel()
	const count = 2000
	entries := []imagetest.Entry{imagetest.File("opt/large/a", "", 0o644), imagetest.File("opt/large/file", strings.Repeat("x", 2<<20), 0o644)}
	for i := range count {
		entries = append(entries, imagetest.File(fmt.Sprint("opt/many/", i), "", 0o644))
	}
	u := users.New(t, users.Single)
	require.NoError(t, unix.Mount("small", u.Home, "tmpfs", 0, fmt.Sprintf("size=32m,mode=700,uid=%[1]d,gid=%[1]d", u.ID)))
	defer func() { require.NoError(t, unix.Unmount(u.Home, unix.MNT_DETACH)) }()
	if errors.Is(unix.Setxattr(u.Home, "user.trial", nil, 0), unix.ENOTSUP) {
		t.Skip("before Linux 6.6, a tmpfs cannot hold a sandbox")
	}
	u.Run("create", "box", "--image", imagetest.BusyBox(t, entries...))
	defer u.Run("delete", "--yes", "box")

	require.Regexp(t, "No space left.*\nlarge\nmany\n2097152 /opt/large/file\n$",
		u.Sh("box", "head -c 1048576 /dev/zero >/room; cat /dev/zero >/filler || rm /room; mv /opt/large /opt/new 2>&1 || rm /filler; ls -A /opt; wc -c /opt/large/file"))

	// The daemon dies when the first file has left the directory.
	u.Sh("box", "touch /opt/many")
	inotify, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	require.NoError(t, err)
	events := os.NewFile(uintptr(inotify), "inotify")
	defer events.Close()
	_, err = unix.InotifyAddWatch(inotify, pathIn(t, u, "box", "generation-*/upper/opt/many"), unix.IN_MOVED_FROM)
	require.NoError(t, errors.Join(err, events.SetReadDeadline(time.Now().Add(harness.Patience))))
	daemon, mv := daemonOf(t, u, "box"), u.Command("exec", "box", "--", "mv", "/opt/many", "/opt/moved")
	require.NoError(t, mv.Start())
	_, err = events.Read(make([]byte, 4096))
	require.NoError(t, errors.Join(err, unix.Kill(daemon, unix.SIGKILL)))
	_ = mv.Wait() // on a busy machine it may have finished
	harness.Until(t, "the daemon has died", func() bool { return !isAlive(daemon) })

	u.Run("checkpoint", "box", "killed")
	whole := fmt.Sprintf("^large\n(many|moved)\n%d\n$", count)
	require.Regexp(t, whole, u.Sh("box", "ls -A /opt; ls /opt/m* | wc -l"))
	u.Run("rollback", "--yes", "box", "killed")
	require.Regexp(t, whole, u.Sh("box", "ls -A /opt; ls /opt/m* | wc -l"))
}
