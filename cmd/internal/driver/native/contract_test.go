//go:build linux

package native

import (
	"bytes"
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
)

func open() sandbox.Keeper { return New(userconfig.Config{}) }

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
		subject := drivertest.Subject{
			Open: open, Depth: drivertest.NoKills, HasOnlyRoot: m.Kind == userns.Single,
			Running: livingChildren,
			Stored: func(t *testing.T) []string {
				paths, err := filepath.Glob(filepath.Join(data, "*", "*"))
				require.NoError(t, err)
				return slices.DeleteFunc(paths, func(path string) bool { return filepath.Base(filepath.Dir(path)) == "images" })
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
		if fields := strings.Fields(string(stat[end:])); len(fields) > 1 && fields[0] != "Z" && fields[1] == strconv.Itoa(os.Getpid()) {
			children = append(children, string(stat[:end]))
		}
	}
	return children
}
