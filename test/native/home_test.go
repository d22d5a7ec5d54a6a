//go:build linux

package native

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/users"
)

func TestTheAccountUsesAHomeMountAsTheUserDoes(t *testing.T) {
	t.Parallel()
	asRoot, asNobody := imagetest.BusyBox(t), busyBox(t, imagetest.Config{User: "nobody"})
	users.Each(t, func(t *testing.T, u *users.User) {
		u.WriteFile("private", "mine\n", 0o600)
		mounted := filepath.Join(u.Home, "mounted")
		require.NoError(t, os.Mkdir(mounted, 0o700))
		require.NoError(t, os.Chown(mounted, u.ID, u.ID))
		require.NoError(t, unix.Mount(mounted, mounted, "", unix.MS_BIND, ""))
		defer func() { require.NoError(t, unix.Unmount(mounted, unix.MNT_DETACH)) }()

		for name, image := range map[string]string{"root": asRoot, "nobody": asNobody} {
			if u.Kind == users.Single && name != "root" {
				continue
			}
			u.Run("create", "reader", "--yes", "--home-mount", "ro", "--image", image)
			require.Equal(t, "mine\n", u.Sh("reader", "cat /mnt/home/private"))
			for _, path := range []string{"/mnt/home/new", "/mnt/home/mounted/new"} {
				require.Contains(t, u.Fail("exec", "reader", "--", "touch", path), "Read-only")
			}
			// Even a read-only mount would lead to the socket of every sandbox.
			require.Empty(t, u.Sh("reader", "ls -A /mnt/home/.local/share/a13n-sandbox"))

			u.Run("create", "writer", "--yes", "--home-mount", "rw", "--image", image)
			u.Run("stop", "writer")
			require.Empty(t, u.Sh("writer", "cp /mnt/home/private /mnt/home/mounted/"+name+"; ls -A /mnt/home/.local/share/a13n-sandbox"))
			written, err := os.Stat(filepath.Join(mounted, name))
			require.NoError(t, err)
			stat := written.Sys().(*syscall.Stat_t)
			require.Equal(t, []int{u.ID, u.ID}, []int{int(stat.Uid), int(stat.Gid)})
			require.NotContains(t, namesIn(t, u.Run("export", "writer", "-")), "mnt/")

			u.Run("delete", "--yes", "reader", "writer")
			require.FileExists(t, filepath.Join(mounted, name))
		}
	})
}
