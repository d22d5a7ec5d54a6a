//go:build linux

package native

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/users"
)

func TestWhatKeepsTheDriverFromRunningIsNamed(t *testing.T) {
	t.Parallel()
	u, image := users.New(t, users.Single), imagetest.Static(t)
	u.Install()
	// Twice, so that a pass is remembered.
	u.Run("create", "first", "--image", image)
	u.Run("create", "second", "--image", image)
	u.Run("delete", "--yes", "first", "second")

	// As in a container, whose files lie on an overlay.
	directory := func(name string) string {
		path := filepath.Join(u.Home, name)
		require.NoError(t, os.Mkdir(path, 0o700))
		require.NoError(t, os.Chown(path, u.ID, u.ID))
		return path
	}
	overlay := directory("overlay")
	require.NoError(t, unix.Mount("overlay", overlay, "overlay", 0, "lowerdir="+directory("lower")+",upperdir="+directory("upper")+",workdir="+directory("work")))
	defer func() { require.NoError(t, unix.Unmount(overlay, unix.MNT_DETACH)) }()
	usual := u.Env
	u.Env = append(slices.Clone(usual), "XDG_DATA_HOME="+overlay)
	require.Regexp(t, "mount an overlay.*XDG_DATA_HOME", u.Fail("create", "box", "--driver", "native", "--image", image))
	require.Empty(t, below(t, overlay))

	u.Env = usual
	require.NoError(t, os.Remove(filepath.Join(u.Home, "a13n-envd")))
	needPrograms(t, "true")
	require.NoError(t, os.Symlink("/usr/bin/true", filepath.Join(u.Home, "a13n-envd")))
	require.Contains(t, u.Fail("create", "box", "--driver", "native", "--image", image), "build it with CGO_ENABLED=0")
	require.NoError(t, os.Remove(filepath.Join(u.Home, "a13n-envd")))
	require.Contains(t, u.Fail("create", "box", "--driver", "native", "--image", image), "a13n-envd must be beside this program")
}
