package wincmdtest

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/programs"
)

// A State is the directory of a stand-in.
type State struct {
	t    *testing.T
	Path string
}

// Set writes a file that steers the stand-in.
func (s State) Set(name, text string) {
	s.t.Helper()
	require.NoError(s.t, os.WriteFile(filepath.Join(s.Path, name), []byte(text), 0o644))
}

// Unset removes one.
func (s State) Unset(name string) {
	s.t.Helper()
	require.NoError(s.t, os.RemoveAll(filepath.Join(s.Path, name)))
}

// Get returns "" for a file that is missing.
func (s State) Get(name string) string {
	content, _ := os.ReadFile(filepath.Join(s.Path, name))
	return string(content)
}

// Directory returns a new one that every account can enter and change.
func Directory(t *testing.T) string {
	t.Helper()
	directory, err := os.MkdirTemp("", "a13n-windows-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(directory)) })
	require.NoError(t, os.Chmod(directory, 0o777))
	return directory
}

// build puts static programs on the PATH of t. sources has each one's package, by its name.
func build(t *testing.T, sources map[string]string) {
	t.Helper()
	directory := t.TempDir()
	for name, source := range sources {
		require.NoError(t, programs.Build(filepath.Join(directory, name), source))
	}
	t.Setenv("PATH", directory+string(os.PathListSeparator)+os.Getenv("PATH"))
}

// UseWSB builds wsb.exe for t and its subtests, each of which calls NewWSB.
func UseWSB(t *testing.T) { build(t, map[string]string{"wsb.exe": "a13n-sandbox/test/standin/wsb"}) }

// NewWSB gives t a machine with no Sandbox, and an empty temporary folder.
func NewWSB(t *testing.T) State {
	s := State{t, t.TempDir()}
	t.Setenv("WSB_STANDIN", s.Path)
	t.Setenv("TMPDIR", t.TempDir())
	return s
}

// UseWSL builds wsl.exe and the programs of a release for t and its subtests, each of which calls NewWSL.
func UseWSL(t *testing.T) {
	t.Helper()
	trial := exec.Command("true")
	trial.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	if err := trial.Run(); err != nil && os.Getenv("CI") != "true" {
		t.Skip("needs a root that can make namespaces")
	}
	build(t, map[string]string{
		"wsl.exe":                              "a13n-sandbox/test/standin/wsl",
		"a13n-sandbox-linux-" + runtime.GOARCH: "a13n-sandbox/cmd/a13n-sandbox",
		"a13n-envd-linux-" + runtime.GOARCH:    "a13n-sandbox/cmd/a13n-envd",
	})
}

// NewWSL gives t a new distribution, and a user who has no sandbox. All that runs there ends with t.
func NewWSL(t *testing.T) State {
	t.Helper()
	s := State{t, t.TempDir()}
	service := exec.Command("wsl.exe", "--serve", s.Path)
	service.Stderr = os.Stderr
	lease, err := service.StdinPipe()
	require.NoError(t, err)
	stdout, err := service.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, service.Start())
	t.Cleanup(func() {
		require.NoError(t, lease.Close())
		require.NoError(t, service.Wait())
	})
	address, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	t.Setenv("WSL_STANDIN", strings.TrimSpace(address))
	for _, variable := range []string{"XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"} {
		t.Setenv(variable, t.TempDir())
	}
	return s
}
