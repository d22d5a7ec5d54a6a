package outline

import (
	"cmp"
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/worker/internal/files"
)

func TestMain(m *testing.M) {
	// RAPID_SEED can choose another seed, and so can the command line, which is parsed later.
	for name, value := range map[string]string{"rapid.seed": cmp.Or(os.Getenv("RAPID_SEED"), "1"), "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

const responseBytes = 1 << 20

func newService() *Service {
	return New(files.New(files.Options{ResponseBytes: responseBytes}), Options{ResponseBytes: responseBytes})
}

// newTree returns a new directory with these files in it.
func newTree(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	}
	return root
}

// forbid makes path unreadable to the calling test's goroutine, even as root. Its thread ends with it.
func forbid(t *testing.T, path string) {
	t.Helper()
	runtime.LockOSThread()
	var none [2]unix.CapUserData
	require.NoError(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
	require.NoError(t, os.Chmod(path, 0))
	t.Cleanup(func() { assert.NoError(t, os.Chmod(path, 0o755)) })
}

func assertType(t *testing.T, want eipv1.ErrorType_Enum, err error) {
	t.Helper()
	assert.Equal(t, want, wire.TypeOf(err), "%v", err)
}
