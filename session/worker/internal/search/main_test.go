package search

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

func TestMain(m *testing.M) {
	// RAPID_SEED can choose another seed, and so can the command line, which is parsed later.
	for name, value := range map[string]string{"rapid.seed": cmp.Or(os.Getenv("RAPID_SEED"), "1"), "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	goleak.VerifyTestMain(m)
}

func newService() *Service { return New(Options{ResponseBytes: 1 << 20}) }

// newTree returns a new directory with these files in it.
func newTree(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	writeFiles(t, root, files)
	return root
}

func writeFiles(t require.TestingT, root string, files map[string]string) {
	for name, text := range files {
		path := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	}
}

func needProgram(t testing.TB, name string) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "%s is not installed", name)
		t.Skipf("%s is not installed", name)
	}
}

// obeyPermissions makes file modes bind the calling test's goroutine, even as
// root. Its thread ends with it.
func obeyPermissions(t *testing.T) {
	t.Helper()
	runtime.LockOSThread()
	var none [2]unix.CapUserData
	require.NoError(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
}

func relativePaths(entries []*eipv1.FileEntry) []string {
	var paths []string
	for _, entry := range entries {
		paths = append(paths, entry.GetRelativePath())
	}
	return paths
}

func assertType(t *testing.T, want eipv1.ErrorType_Enum, err error) {
	t.Helper()
	assert.Equal(t, want, wire.TypeOf(err), "%v", err)
}

func assertInvalid(t *testing.T, field, detail string, err error) {
	t.Helper()
	assertType(t, eipv1.ErrorType_INVALID_PARAMS, err)
	data := wire.AsError(err).GetData()
	assert.Equal(t, field+" "+detail, data.GetField()+" "+data.GetSafeDetail())
}
