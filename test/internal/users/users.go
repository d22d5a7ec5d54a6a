//go:build linux

// Package users runs the built CLI as each kind of user that the native driver tells apart, on a machine with no container engine.
package users

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/test/internal/harness"
)

// A Kind is a way to get the IDs of a sandbox.
type Kind string

// The kinds.
const (
	Root Kind = "root"
	// Range is an ordinary account with a range in /etc/subuid and /etc/subgid.
	Range Kind = "range"
	// Single is an ordinary account with none.
	Single Kind = "single"
)

// MachineName is one that only the tests' own /etc/hosts has. It means 127.0.0.1.
const MachineName = "machine.test"

var ids = map[Kind]int{Root: 0, Range: 42001, Single: 42002}

// isEnclosed is set by Main.
var isEnclosed bool

// Main is a package's TestMain. As root, it runs the tests with mounts, processes and a loopback of their own,
// so that the accounts exist nowhere else, and no sandbox outlives them.
func Main(m *testing.M) {
	isEnclosed = harness.Enclose(unix.CLONE_NEWPID | unix.CLONE_NEWNET)
	harness.Main(m)
}

// MainWithNetwork is Main for tests that need package registries, and so keep the machine's network.
func MainWithNetwork(m *testing.M) {
	isEnclosed = harness.Enclose(unix.CLONE_NEWPID)
	harness.Main(m)
}

// furnishEnclosure adds the accounts and MachineName, and raises the loopback.
var furnishEnclosure = sync.OnceValue(func() error {
	var passwd, group string
	for _, kind := range []Kind{Range, Single} {
		passwd += fmt.Sprintf("a13n-%[1]s:x:%[2]d:%[2]d::/nonexistent:/bin/sh\n", kind, ids[kind])
		group += fmt.Sprintf("a13n-%s:x:%d:\n", kind, ids[kind])
	}
	ranges := fmt.Sprintf("%d:1879048192:65536\n", ids[Range])
	return errors.Join(raiseLoopback(), extend("/etc/passwd", passwd), extend("/etc/group", group),
		extend("/etc/subuid", ranges), extend("/etc/subgid", ranges), extend("/etc/hosts", "127.0.0.1 "+MachineName+"\n"))
})

// extend mounts over path a copy with more lines.
func extend(path, lines string) error {
	original, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	copied, err := os.CreateTemp("", "a13n-users-")
	if err != nil {
		return err
	}
	defer os.Remove(copied.Name())
	_, err = fmt.Fprintf(copied, "%s\n%s", bytes.TrimSpace(original), lines)
	return cmp.Or(err, copied.Chmod(0o644), copied.Close(), unix.Mount(copied.Name(), path, "", unix.MS_BIND, ""))
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// A User has a new home, of mode 0700, and nothing in it.
type User struct {
	Kind Kind
	// ID is both the UID and the GID.
	ID   int
	Home string
	// Env is the whole environment of its commands. A test may add to it.
	Env []string
	// CLI is the program that its commands run.
	CLI string
	// Adjust, unless nil, has the last word on each of its commands.
	Adjust func(*exec.Cmd)

	t testing.TB
	// programs is its whole PATH.
	programs string
	groups   []uint32
}

// Each runs test in parallel for each of kinds, or for all three if none is given.
func Each(t *testing.T, test func(t *testing.T, u *User), kinds ...Kind) {
	t.Helper()
	if kinds == nil {
		kinds = []Kind{Root, Range, Single}
	}
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, New(t, kind))
		})
	}
}

// New returns a User whose sandboxes are deleted when the test ends.
func New(t testing.TB, kind Kind) *User {
	t.Helper()
	if !isEnclosed {
		harness.Lacks(t, "root, and namespaces")
	}
	require.NoError(t, furnishEnclosure())
	u := &User{Kind: kind, ID: ids[kind], Home: harness.Directory(t), CLI: harness.Binary(t, "a13n-sandbox"), t: t, programs: harness.Directory(t)}
	u.Offer("newuidmap", "newgidmap") // and nothing else, so no engine
	require.NoError(t, errors.Join(os.Chown(u.Home, u.ID, u.ID), os.Chmod(u.Home, 0o700)))
	u.Env = []string{"HOME=" + u.Home, "PATH=" + u.programs, "GORACE=atexit_sleep_ms=0"}
	t.Cleanup(u.DeleteAll)
	return u
}

// DeleteAll deletes its sandboxes, as the end of the test does.
func (u *User) DeleteAll() {
	links, _ := filepath.Glob(filepath.Join(u.Data(), "sandboxes", "*", "name"))
	for _, link := range links {
		if name, err := os.Readlink(link); err == nil {
			_ = u.Command("delete", "--yes", "--", name).Run() // the test may have damaged it
		}
	}
}

// Data is the user's data directory.
func (u *User) Data() string { return filepath.Join(u.Home, ".local", "share", "a13n-sandbox") }

// Install copies both programs into the home, as from a tarball, and runs those from then on.
func (u *User) Install() {
	u.t.Helper()
	for _, name := range []string{"a13n-envd", "a13n-sandbox"} {
		// Under the race detector, the static daemon has this name.
		built, err := os.Open(harness.Binary(u.t, name+"-linux-"+runtime.GOARCH))
		if errors.Is(err, os.ErrNotExist) {
			built, err = os.Open(harness.Binary(u.t, name))
		}
		require.NoError(u.t, err)
		defer built.Close()
		u.CLI = filepath.Join(u.Home, name)
		require.NoError(u.t, harness.WithoutForks(func() error {
			copied, err := os.OpenFile(u.CLI, os.O_WRONLY|os.O_CREATE, 0o755)
			if err != nil {
				return err
			}
			_, err = io.Copy(copied, built)
			return errors.Join(err, copied.Chown(u.ID, u.ID), copied.Close())
		}))
	}
}

// WriteFile writes one of the user's own, below the home, and returns its path.
func (u *User) WriteFile(name, content string, mode os.FileMode) string {
	u.t.Helper()
	path := filepath.Join(u.Home, name)
	require.NoError(u.t, os.MkdirAll(filepath.Dir(path), 0o755))
	for parent := filepath.Dir(path); len(parent) > len(u.Home); parent = filepath.Dir(parent) {
		require.NoError(u.t, os.Chown(parent, u.ID, u.ID))
	}
	require.NoError(u.t, errors.Join(os.WriteFile(path, []byte(content), mode), os.Chown(path, u.ID, u.ID)))
	return path
}

// Command returns one of the CLI's, which starts in the home.
func (u *User) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(u.CLI, args...)
	cmd.Dir, cmd.Env = u.Home, u.Env
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(u.ID), Gid: uint32(u.ID), Groups: u.groups}}
	if u.Adjust != nil {
		u.Adjust(cmd)
	}
	return cmd
}

// Run returns the stdout of a command that must succeed.
func (u *User) Run(args ...string) string {
	u.t.Helper()
	var stderr strings.Builder
	cmd := u.Command(args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(u.t, err, "%q\n%s%s", args, stdout, &stderr)
	return string(stdout)
}

// Fail returns all the output of a command that must fail.
func (u *User) Fail(args ...string) string {
	u.t.Helper()
	output, err := u.Command(args...).CombinedOutput()
	require.ErrorAs(u.t, err, new(*exec.ExitError), "%q\n%s", args, output)
	return string(output)
}

// Sh returns the stdout of a script that must succeed in the sandbox, at every line.
func (u *User) Sh(sandbox, script string) string {
	u.t.Helper()
	return u.Run("exec", sandbox, "--", "/bin/sh", "-ec", script)
}
