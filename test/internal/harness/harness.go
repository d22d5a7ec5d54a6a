//go:build linux

// Package harness builds the binaries and runs them for end-to-end tests.
//
// As root, daemons run commands as an unprivileged account; otherwise as the
// user. A test fails if its daemon panics, reports a race, or exits uncleanly.
package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/programs"
)

// Patience only turns a hang into a failure.
const Patience = 2 * time.Minute

// scratch holds the binaries and every test's directories. Unlike t.TempDir,
// any account may enter it.
var scratch string

// Main is a package's TestMain.
func Main(m *testing.M) {
	if err := makeScratch(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

func makeScratch() (err error) {
	if scratch, err = os.MkdirTemp("", "a13n-e2e-"); err != nil {
		return err
	}
	if scratch, err = filepath.EvalSymlinks(scratch); err != nil {
		return err
	}
	return os.Chmod(scratch, 0o755)
}

// Binary returns the path of a13n-envd, a13n-sandbox or example.
func Binary(t testing.TB, name string) string {
	t.Helper()
	require.NoError(t, build())
	return filepath.Join(scratch, "bin", name)
}

var build = sync.OnceValue(func() error {
	const daemon = "a13n-sandbox/cmd/a13n-envd"
	bin, all := filepath.Join(scratch, "bin")+"/", []string{daemon, "a13n-sandbox/cmd/a13n-sandbox", "a13n-sandbox/proto/client/example"}
	if info, _ := debug.ReadBuildInfo(); !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return programs.Build(bin, all...)
	}
	// A daemon that is brought into a container must be static.
	return cmp.Or(programs.Build(bin+"a13n-envd-linux-"+runtime.GOARCH, daemon), programs.BuildWithRace(bin, all...))
})

// An Account is who commands run as.
type Account struct{ UID, GID int }

// Unprivileged returns nobody when the tests are root, and otherwise their own account.
func Unprivileged(t testing.TB) Account {
	t.Helper()
	if os.Geteuid() != 0 {
		return Account{os.Geteuid(), os.Getegid()}
	}
	nobody, err := user.Lookup("nobody")
	require.NoError(t, err)
	uid, err := strconv.Atoi(nobody.Uid)
	require.NoError(t, err)
	gid, err := strconv.Atoi(nobody.Gid)
	require.NoError(t, err)
	return Account{uid, gid}
}

// Directory returns a new directory that belongs to the unprivileged account.
func Directory(t testing.TB) string {
	t.Helper()
	directory, err := os.MkdirTemp(scratch, "")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(directory)) })
	account := Unprivileged(t)
	require.NoError(t, os.Chown(directory, account.UID, account.GID))
	require.NoError(t, os.Chmod(directory, 0o755))
	return directory
}

// WithoutForks is for writing a program. A fork meanwhile would hold the file open for writing, and it could not be run.
func WithoutForks(write func() error) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return write()
}

// Lacks skips a test for want of something, except in CI, which must have everything.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal("needs " + what)
	}
	t.Skip("needs " + what)
}

// NeedRoot calls Lacks unless the tests are root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Lacks(t, "root")
	}
}

// NeedNamespaces calls Lacks unless the tests are a root that can make namespaces, as one in a container cannot.
func NeedNamespaces(t testing.TB) {
	t.Helper()
	NeedRoot(t)
	cmd := exec.Command("true")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	if err := cmd.Run(); err != nil {
		Lacks(t, "namespaces: "+err.Error())
	}
}

// Context ends after Patience. It has no deadline, which the client would
// send as the timeout of every call.
func Context(t testing.TB) context.Context {
	_ = build() // which may take longer than Patience. Binary reports its failure.
	ctx, cancel := context.WithCancel(t.Context())
	timer := time.AfterFunc(Patience, cancel)
	t.Cleanup(func() { timer.Stop() })
	return ctx
}

// Until waits for a state that nothing announces.
func Until(t testing.TB, what string, reached func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !reached(); time.Sleep(5 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}
