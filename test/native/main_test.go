//go:build linux

package native

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/users"
)

func TestMain(m *testing.M) { users.Main(m) }

// busyBox returns an image with that configuration and those entries.
func busyBox(t *testing.T, config imagetest.Config, entries ...imagetest.Entry) string {
	t.Helper()
	return imagetest.Layout(t, imagetest.Image(t, config, imagetest.BusyBoxLayer(t), imagetest.Tar(t, entries...)))
}

// pathIn returns the one path that matches pattern in the folder of a sandbox whose name is plain.
func pathIn(t *testing.T, u *users.User, sandbox, pattern string) string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(u.Data(), "sandboxes", sandbox+"-*", pattern))
	require.NoError(t, err)
	require.Len(t, found, 1)
	return found[0]
}

// daemonOf returns the PID of the daemon that was last started.
func daemonOf(t *testing.T, u *users.User, sandbox string) int {
	t.Helper()
	text, err := os.ReadFile(pathIn(t, u, sandbox, "record.json"))
	require.NoError(t, err)
	var record struct{ Generation string }
	require.NoError(t, json.Unmarshal(text, &record))
	return daemonIn(t, pathIn(t, u, sandbox, record.Generation+"/process"))
}

func daemonIn(t *testing.T, processFile string) int {
	t.Helper()
	text, err := os.ReadFile(processFile)
	require.NoError(t, err)
	var process struct{ PID int }
	require.NoError(t, json.Unmarshal(text, &process))
	return process.PID
}

// isAlive takes a zombie for dead: the tests are the first process of their namespace, and reap no orphan.
func isAlive(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && (!strings.Contains(string(status), "State:\tZ") || !strings.Contains(string(status), "Threads:\t1\n"))
}

func states(t *testing.T, u *users.User) map[string]string {
	t.Helper()
	var rows []struct{ Name, State string }
	require.NoError(t, json.Unmarshal([]byte(u.Run("list", "--json")), &rows))
	byName := map[string]string{}
	for _, row := range rows {
		byName[row.Name] = row.State
	}
	return byName
}

// below returns all that is in a directory, by relative paths.
func below(t *testing.T, directory string) (paths []string) {
	t.Helper()
	require.NoError(t, fs.WalkDir(os.DirFS(directory), ".", func(path string, _ fs.DirEntry, err error) error {
		if path != "." {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func namesIn(t *testing.T, archive string) (names []string) {
	t.Helper()
	for reader := tar.NewReader(strings.NewReader(archive)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return names
		}
		require.NoError(t, err)
		names = append(names, header.Name)
	}
}
