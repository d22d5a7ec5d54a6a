package files

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const nobody = 65534

func TestMain(m *testing.M) {
	unix.Umask(0o022)
	goleak.VerifyTestMain(m)
}

// fixture is a Service and a directory to try it in.
type fixture struct {
	*Service
	t   *testing.T
	dir string
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.Chmod(filepath.Dir(dir), 0o755)) // for dropRoot
	return &fixture{Service: New(Options{ResponseBytes: 1 << 20, FileBytes: 1 << 30}), t: t, dir: dir}
}

// withEachStage runs test with unnamed and with named stages, and checks that none is left.
func withEachStage(t *testing.T, test func(t *testing.T, f *fixture)) {
	t.Helper()
	for name, named := range map[string]bool{"unnamed": false, "named": true} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.namedStages = named
			test(t, f)
			require.Empty(t, f.stageFiles())
			require.Empty(t, f.openFiles())
		})
	}
}

func (f *fixture) path(name string) string { return filepath.Join(f.dir, name) }

func (f *fixture) put(name, text string, perm os.FileMode) string {
	path := f.path(name)
	require.NoError(f.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(f.t, os.WriteFile(path, []byte(text), perm))
	require.NoError(f.t, os.Chmod(path, perm))
	return path
}

func (f *fixture) link(name, target string) string {
	require.NoError(f.t, os.Symlink(target, f.path(name)))
	return f.path(name)
}

func (f *fixture) text(name string) string {
	content, err := os.ReadFile(f.path(name))
	require.NoError(f.t, err)
	return string(content)
}

func (f *fixture) stat(name string) *unix.Stat_t {
	status, err := lstat(f.path(name))
	require.NoError(f.t, err)
	return status
}

func (f *fixture) perm(name string) os.FileMode { return os.FileMode(f.stat(name).Mode & 0o7777) }

func (f *fixture) write(name string, mode eipv1.WriteMode_Enum, text string) error {
	_, err := f.WriteText(f.t.Context(), &eipv1.FileWriteTextParams{Path: f.path(name), Mode: mode, Text: text})
	return err
}

func (f *fixture) stageFiles() []string {
	paths, err := filepath.Glob(f.path(".eip-stage-*"))
	require.NoError(f.t, err)
	return paths
}

// openFiles lists this process's descriptors for the directory and what it holds.
func (f *fixture) openFiles() (open []string) {
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, descriptor := range descriptors {
		if path, err := os.Readlink(descriptor); err == nil && (path == f.dir || filepath.Dir(path) == f.dir) {
			open = append(open, path)
		}
	}
	return open
}

// dropRoot makes the test's goroutine an ordinary user who owns the directory.
// Like a worker, the process is then not dumpable.
func (f *fixture) dropRoot(groups ...int) {
	if os.Geteuid() != 0 {
		return
	}
	require.NoError(f.t, os.Chown(f.dir, nobody, nobody))
	runtime.LockOSThread() // for good: the thread ends with the test
	require.NoError(f.t, unix.Setgroups(groups))
	become := func(id uintptr) {
		for _, call := range []uintptr{unix.SYS_SETRESGID, unix.SYS_SETRESUID} {
			_, _, errno := unix.RawSyscall(call, id, id, 0)
			require.Zero(f.t, errno)
		}
	}
	become(nobody)
	f.t.Cleanup(func() { become(0) })
}

// mount mounts on name, in a namespace that only the test's goroutine is in.
func (f *fixture) mount(source, name, kind string, flags uintptr, options string) {
	runtime.LockOSThread() // for good: the thread ends with the test
	need(f.t, unix.Unshare(unix.CLONE_NEWNS) == nil, "a mount namespace")
	require.NoError(f.t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	require.NoError(f.t, unix.Mount(source, f.path(name), kind, flags, options))
	f.t.Cleanup(func() { require.NoError(f.t, unix.Unmount(f.path(name), unix.MNT_DETACH)) })
}

func need(t *testing.T, available bool, what string) {
	t.Helper()
	if !available {
		require.NotEqual(t, "true", os.Getenv("CI"), "needs %s", what)
		t.Skipf("needs %s", what)
	}
}

func requireFails(t *testing.T, err error, kind eipv1.ErrorType_Enum, message string) {
	t.Helper()
	require.ErrorContains(t, err, message)
	require.Equal(t, kind, wire.TypeOf(err), err)
}

func TestStat(t *testing.T) {
	f := newFixture(t)
	f.put("tool", "12345", 0o755)
	link := f.link("link", "tool")

	result, err := f.Stat(t.Context(), &eipv1.FileStatParams{Path: link})
	require.NoError(t, err)
	require.Equal(t, link, result.GetInfo().GetPath())
	require.EqualValues(t, 5, result.GetInfo().GetSizeBytes())
	require.True(t, result.GetInfo().GetExecutable())

	result, err = f.Stat(t.Context(), &eipv1.FileStatParams{Path: link, FollowSymlinks: new(false)})
	require.NoError(t, err)
	require.Equal(t, eipv1.FileKind_SYMLINK, result.GetInfo().GetKind())

	_, err = f.Stat(t.Context(), &eipv1.FileStatParams{Path: f.link("dangling", "missing")})
	requireFails(t, err, eipv1.ErrorType_NOT_FOUND_OR_DENIED, "no such file")
}

func TestOpenSourceTakesOnlyRegularFiles(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, unix.Mkfifo(f.path("fifo"), 0o600))
	for _, path := range []string{f.dir, f.path("fifo"), f.link("device", os.DevNull)} {
		_, _, err := OpenSource(path)
		requireFails(t, err, eipv1.ErrorType_DENIED, "not a regular file")
	}
}
