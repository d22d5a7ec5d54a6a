//go:build linux

package native

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/driver/drivertest"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
	"a13n-sandbox/cmd/internal/userns"
	"a13n-sandbox/cmd/internal/userns/usernstest"
	"a13n-sandbox/proto/cgroupfs"
)

func open() sandbox.Driver { return New(userconfig.Config{}) }

func TestMain(m *testing.M) { drivertest.Main(m, open) }

func TestTheContract(t *testing.T) {
	drivertest.UseDaemon(t)
	// So that a sandbox whose maker was killed is a child too.
	require.NoError(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	usernstest.EachMapping(t, func(t *testing.T, m userns.Mapping) {
		data := filepath.Join(t.TempDir(), "a13n-sandbox")
		t.Setenv("XDG_DATA_HOME", filepath.Dir(data))
		require.NoError(t, os.Mkdir(data, 0o700))
		t.Cleanup(func() { require.NoError(t, m.RemoveAll(context.Background(), data)) })
		cgroups := watchCgroups(t, m)
		subject := drivertest.Subject{
			Open: open, Depth: drivertest.NoKills, HasOnlyRoot: m.Kind == userns.Single, StepsCoverRoot: true,
			Running: livingChildren,
			Stored: func(t *testing.T) []string {
				paths, err := filepath.Glob(filepath.Join(data, "*", "*"))
				require.NoError(t, err)
				paths = slices.DeleteFunc(paths, func(path string) bool { return filepath.Base(filepath.Dir(path)) == "images" })
				return append(paths, cgroups()...)
			},
		}
		if m.Kind == userns.Range {
			subject.Depth = drivertest.Whole
		}
		drivertest.Run(t, subject)
	})
}

// livingChildren are each sandbox's first process, which outlives its others.
func livingChildren(t *testing.T) (children []string) {
	paths, err := filepath.Glob("/proc/[0-9]*/stat")
	require.NoError(t, err)
	for _, path := range paths {
		stat, _ := os.ReadFile(path) // it may have ended
		end := bytes.LastIndexByte(stat, ')') + 1
		if fields := strings.Fields(string(stat[end:])); len(fields) > 1 && fields[0] != "Z" && fields[0] != "X" && fields[1] == strconv.Itoa(os.Getpid()) {
			children = append(children, string(stat[:end]))
		}
	}
	return children
}

// watchCgroups moves root's test to where its sandboxes' cgroups can be told from any other's, and returns what lists those.
func watchCgroups(t *testing.T, m userns.Mapping) func() []string {
	own := cgroupfs.Own().Groups[cgroupfs.Processes]
	if m.Kind != userns.Root || findSite().systemd != nil || own.V2 && !own.IsRoot() || own.CheckWritable() != nil {
		return func() []string { return nil }
	}
	pen := own.Child("a13n-test-" + sandbox.RandomWord())
	shell := pen.Child("shell")
	require.NoError(t, cmp.Or(handDown(own, cgroupfs.Processes), handDown(own, cgroupfs.Memory), os.MkdirAll(shell.Path, 0o755), shell.Write("cgroup.procs", "0")))
	t.Cleanup(func() {
		require.NoError(t, own.Write("cgroup.procs", "0"))
		require.True(t, cgroupfs.Retry(pen.Remove))
	})
	return func() (paths []string) {
		for _, g := range append(pen.Children(), shell.Children()...) {
			if g != shell {
				paths = append(paths, g.Path)
			}
		}
		return paths
	}
}
