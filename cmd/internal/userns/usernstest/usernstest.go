//go:build linux

// Package usernstest runs a test with each kind of Mapping. The package's TestMain calls userns.Dispatch first.
package usernstest

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/userns"
)

const (
	kindVariable = "SANDBOX_TEST_MAPPING"
	nobody       = 65534
)

// EachMapping runs test as root, with a range and with one ID. For the last two, root runs the calling test again
// as nobody, in a process whose HOME and TMPDIR are new. An ordinary user tests only the Mapping that it has.
func EachMapping(t *testing.T, test func(t *testing.T, m userns.Mapping)) {
	t.Helper()
	for _, kind := range []userns.Kind{userns.Root, userns.Range, userns.Single} {
		t.Run(string(kind), func(t *testing.T) { With(t, kind, test) })
	}
}

// With is [EachMapping] for one kind.
func With(t *testing.T, kind userns.Kind, test func(t *testing.T, m userns.Mapping)) {
	t.Helper()
	if os.Geteuid() == 0 && kind != userns.Root {
		if _, err := exec.LookPath("newuidmap"); err != nil && kind == userns.Range {
			lacks(t, "the uidmap package")
		}
		runAsNobody(t, kind)
		return
	}
	m, err := userns.Find()
	if err != nil {
		lacks(t, err.Error())
	}
	if os.Getenv(kindVariable) != "" {
		require.Equal(t, kind, m.Kind, m.WhySingle)
	} else if m.Kind != kind {
		lacks(t, "root")
	}
	if _, err := probe.Run(t.Context(), m, struct{}{}, userns.Options{}); err != nil {
		lacks(t, err.Error())
	}
	test(t, m)
}

var probe = userns.Register("usernstest-probe", func(struct{}, []*os.File) (struct{}, error) { return struct{}{}, nil })

// Directory returns a new directory that the namespace's root can use, and removes whatever the test leaves in it.
func Directory(t *testing.T, m userns.Mapping) string {
	t.Helper()
	directory := filepath.Join(t.TempDir(), "given")
	require.NoError(t, os.Mkdir(directory, 0o700))
	require.NoError(t, m.Give(directory))
	t.Cleanup(func() { require.NoError(t, m.RemoveAll(context.Background(), directory)) })
	return directory
}

func lacks(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal("needs " + what)
	}
	t.Skip("needs " + what)
}

func runAsNobody(t *testing.T, kind userns.Kind) {
	t.Helper()
	home, err := os.MkdirTemp("", "a13n-userns-")
	require.NoError(t, err)
	defer os.RemoveAll(home)
	require.NoError(t, os.Chown(home, nobody, nobody))
	ranges, entry := filepath.Join(home, ".ranges"), ""
	if kind == userns.Range {
		entry = "65534:1879048192:65536\n"
	}
	require.NoError(t, os.WriteFile(ranges, []byte(entry), 0o644))

	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run", pattern)
	cmd.Dir = home
	cmd.Env = append(cmd.Environ(), kindVariable+"="+string(kind), "HOME="+home, "TMPDIR="+home, "GORACE=atexit_sleep_ms=0")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	var output []byte
	var mountErr error
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // never unlocked: the thread ends here, and its mounts with it
		if mountErr = showAsRanges(ranges); mountErr == nil {
			output, err = cmd.CombinedOutput()
		}
	}()
	<-done
	if mountErr != nil {
		lacks(t, "a mount namespace, /etc/subuid and /etc/subgid: "+mountErr.Error())
	}
	require.NoError(t, err, "%s", output)
	if strings.Contains(string(output), "--- SKIP: "+t.Name()+" ") {
		t.Skipf("%s", output)
	}
	require.Contains(t, string(output), "--- PASS: "+t.Name()+" ")
}

// showAsRanges changes /etc/subuid and /etc/subgid for the calling thread and its children alone.
func showAsRanges(file string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	return cmp.Or(unix.Mount(file, "/etc/subuid", "", unix.MS_BIND, ""), unix.Mount(file, "/etc/subgid", "", unix.MS_BIND, ""))
}
