package state

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	roleVariable = "STATE_TEST_ROLE"
	nobody       = 65534
	someID       = "device-0123456789abcdef0123456789abcdef"
)

// TestMain lets the test binary stand in for another daemon.
func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "hold":
		r, err := LockRuntime(os.Args[1])
		if err != nil {
			panic(err)
		}
		fmt.Println(r.Path())
		_, _ = io.Copy(io.Discard, os.Stdin)
		_ = r.Close()
	case "unprivileged":
		if os.Geteuid() == 0 {
			if err := syscall.Setuid(nobody); err != nil {
				panic(err)
			}
		}
		_, err := DeviceID(os.Args[1])
		fmt.Printf("%d\n%v\n", os.Geteuid(), err)
	default:
		m.Run()
	}
}

func child(t *testing.T, role, directory string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", directory)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	return cmd
}

func permissions(t *testing.T, path string) fs.FileMode {
	t.Helper()
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Mode().Perm()
}

func names(t *testing.T, directory string) []string {
	t.Helper()
	found, err := fs.Glob(os.DirFS(directory), "*")
	require.NoError(t, err)
	return found
}

func TestRacingDaemonsAgreeOnOneID(t *testing.T) {
	directory := filepath.Join(t.TempDir(), "new", "state")
	ids := make([]string, 16)
	var daemons sync.WaitGroup
	for i := range ids {
		daemons.Go(func() {
			var err error
			ids[i], err = DeviceID(directory)
			assert.NoError(t, err)
		})
	}
	daemons.Wait()

	stored, err := os.ReadFile(filepath.Join(directory, "device-id"))
	require.NoError(t, err)
	assert.Regexp(t, `^device-[0-9a-f]{32}$`, string(stored))
	for _, id := range ids {
		assert.Equal(t, string(stored), id)
	}
	assert.Equal(t, []string{"device-id"}, names(t, directory))
	assert.Equal(t, fs.FileMode(0o700), permissions(t, directory))

	other, err := DeviceID(t.TempDir())
	require.NoError(t, err)
	assert.NotEqual(t, ids[0], other)
}

func TestIDIsMadeAfterAnInterruptedAttempt(t *testing.T) {
	directory := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(directory, "device-id.new"), []byte("device-01"), 0o600))
	_, err := DeviceID(directory)
	require.NoError(t, err)
	assert.Equal(t, []string{"device-id"}, names(t, directory))
}

func TestStoredIDIsNeverReplaced(t *testing.T) {
	for content, valid := range map[string]bool{
		someID: true, someID + "\n": true, "\uFEFF" + someID + "\r\n": true,
		"": false, someID[:20]: false, someID + "0": false, someID[:20] + "x" + someID[21:]: false, someID + "\n" + someID: false,
	} {
		path := filepath.Join(t.TempDir(), "device-id")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		id, err := DeviceID(filepath.Dir(path))
		if valid {
			require.NoError(t, err)
			assert.Equal(t, someID, id)
		} else {
			require.ErrorContains(t, err, path+" must hold")
		}
		after, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, content, string(after))
	}
}

func TestUnwritableStateDirectoryExplainsItself(t *testing.T) {
	directory := filepath.Join(t.TempDir(), "state")
	require.NoError(t, os.Mkdir(directory, 0o500))
	output, err := child(t, "unprivileged", directory).Output()
	require.NoError(t, err)
	var uid int
	_, err = fmt.Sscan(string(output), &uid)
	require.NoError(t, err)
	for _, want := range []string{fmt.Sprintf("%s as uid %d", directory, uid), "start as root", "docker run --user", "A13N_ENVD_STATE_DIR"} {
		assert.Contains(t, string(output), want)
	}
}

func TestRuntimeIsExclusiveUntilItsDaemonDies(t *testing.T) {
	directory := filepath.Join(t.TempDir(), "run")
	first := child(t, "hold", directory)
	_, err := first.StdinPipe()
	require.NoError(t, err)
	stdout, err := first.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, first.Start())
	line, _, err := bufio.NewReader(stdout).ReadLine()
	require.NoError(t, err)
	old := string(line)
	require.NoError(t, os.WriteFile(filepath.Join(old, "spool"), nil, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(directory, "notes"), nil, 0o600))

	_, err = LockRuntime(directory)
	require.ErrorContains(t, err, "another daemon is using the runtime directory "+directory)
	assert.FileExists(t, filepath.Join(old, "spool"))

	require.NoError(t, first.Process.Kill())
	require.Error(t, first.Wait())
	r, err := LockRuntime(directory)
	require.NoError(t, err)
	assert.NoDirExists(t, old)
	assert.DirExists(t, r.Path())
	require.NoError(t, r.Close())
	assert.Equal(t, []string{".a13n-envd.lock", "notes"}, names(t, directory))

	r, err = LockRuntime(directory)
	require.NoError(t, err)
	require.NoError(t, r.Close())
}

func TestTemporaryRuntimeLeavesNothing(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	r, err := LockRuntime("")
	require.NoError(t, err)
	assert.Equal(t, temporary, filepath.Dir(r.Path()))
	assert.Equal(t, fs.FileMode(0o700), permissions(t, r.Path()))

	require.NoError(t, os.Mkdir(filepath.Join(temporary, temporaryPrefix+randomHex()), 0o700), "as a killed daemon leaves")
	next, err := LockRuntime("")
	require.NoError(t, err)
	require.NoError(t, next.Close())
	assert.Equal(t, []string{filepath.Base(r.Path())}, names(t, temporary))

	require.NoError(t, os.WriteFile(filepath.Join(r.Path(), "spool"), nil, 0o600))
	require.NoError(t, r.Close())
	assert.Empty(t, names(t, temporary))
}

func TestRuntimeIsPrivate(t *testing.T) {
	directory, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(directory, link))
	_, err := LockRuntime(link + "/")
	require.ErrorContains(t, err, "symbolic link")

	require.NoError(t, os.Chmod(directory, fs.ModeSticky|0o777))
	_, err = LockRuntime(directory)
	require.ErrorContains(t, err, "it is shared")
	assert.Equal(t, fs.FileMode(0o777), permissions(t, directory))

	require.NoError(t, os.Chmod(directory, 0o755))
	r, err := LockRuntime(directory)
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o700), permissions(t, directory))
	require.NoError(t, r.Close())
}

func TestRuntimeOfAnotherUserIsRefused(t *testing.T) {
	directory := "/"
	if os.Geteuid() == 0 {
		directory = t.TempDir()
		require.NoError(t, os.Chown(directory, nobody, nobody))
	}
	_, err := LockRuntime(directory)
	require.ErrorContains(t, err, "it belongs to uid")
}

func TestLockRuntimeRemovesOnlyWhatADaemonMade(t *testing.T) {
	directory := t.TempDir()
	ours, theirs := filepath.Join(directory, generationPrefix+randomHex()), filepath.Join(directory, "generation-notes")
	require.NoError(t, os.Mkdir(ours, 0o700))
	require.NoError(t, os.Mkdir(theirs, 0o700))
	held, err := LockRuntime(directory)
	require.NoError(t, err)
	require.NoError(t, held.Close())
	require.NoDirExists(t, ours)
	require.DirExists(t, theirs)
}
