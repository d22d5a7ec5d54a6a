//go:build linux

package faults

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

// enclosed means that the mounts made here are seen nowhere else.
var enclosed bool

func TestMain(m *testing.M) {
	enclosed = harness.Enclose(0)
	harness.Main(m)
}

// A disk is a small file system of the unprivileged account.
type disk string

func newDisk(t *testing.T) disk {
	t.Helper()
	if !enclosed {
		harness.Lacks(t, "root, with the right to make namespaces")
	}
	path, account := harness.Directory(t), harness.Unprivileged(t)
	require.NoError(t, unix.Mount("small", path, "tmpfs", 0, "size=4m,mode=755"))
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(path, unix.MNT_DETACH)) })
	require.NoError(t, os.Chown(path, account.UID, account.GID))
	return disk(path)
}

func (d disk) path(name string) string { return filepath.Join(string(d), name) }

// fill takes all the room that is left, until free is called.
func (d disk) fill(t *testing.T) (free func()) {
	t.Helper()
	require.ErrorIs(t, os.WriteFile(d.path("filler"), make([]byte, 5<<20), 0o600), unix.ENOSPC)
	return func() {
		// Removing alone frees nothing while another test's fork holds the file open.
		require.NoError(t, os.Truncate(d.path("filler"), 0))
		require.NoError(t, os.Remove(d.path("filler")))
	}
}

// protect makes the disk read-only, until free is called.
func (d disk) protect(t *testing.T) (free func()) {
	t.Helper()
	// Another test's fork may hold a file open for a moment.
	harness.Until(t, "the disk is read-only", func() bool {
		return !errors.Is(unix.Mount("", string(d), "", unix.MS_REMOUNT|unix.MS_RDONLY, ""), unix.EBUSY)
	})
	return func() { require.NoError(t, unix.Mount("", string(d), "", unix.MS_REMOUNT, "")) }
}

// assertFails checks that an error has one of these types, and names its cause, which is a pattern.
func assertFails(t *testing.T, what string, err error, cause string, kinds ...eipv1.ErrorType_Enum) {
	t.Helper()
	if assert.Error(t, err, what) && assert.Regexp(t, cause, err.Error(), what) {
		assert.Contains(t, kinds, wire.TypeOf(err), "%s: %s: %v", what, wire.TypeOf(err), err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func names(t *testing.T, directory string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(directory)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
