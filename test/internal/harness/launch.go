//go:build linux

package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Limits are the daemon's limits that a test changes, by key.
type Limits map[string]uint64

// A Config says how a test's daemon differs from one with full control and default limits.
type Config struct {
	// Env is added to the daemon's environment, and wins.
	Env []string
	// Bare leaves out PATH and full control.
	Bare bool
	// JSON is the content of a --config file.
	JSON   string
	Limits Limits
	// Ordinary starts the daemon as the unprivileged account, with no IDs set.
	Ordinary bool
	// Launcher is a command to put in front of the daemon's.
	Launcher []string
	// Attributes are those of the daemon's process.
	Attributes syscall.SysProcAttr
	// Version and Extensions are what the client asks for.
	Version    eipv1.Version_Enum
	Extensions bool
	// Carrier overrides the test's own, which CarrierOf gives.
	Carrier Carrier
	// TLS is for a TCP listener. Socket puts gRPC on a Unix socket instead.
	TLS, Socket bool
	// Proxy, if set, stands between the daemon and its Host.
	Proxy *Proxy
}

// A Launch is a daemon's process and directories, whatever talks to it.
type Launch struct {
	Cmd *exec.Cmd
	// Workspace is the default working directory.
	Workspace        string
	RuntimeDirectory string
	Account          Account
	Log              *Log
}

// Prepare makes a daemon's directories and command, and does not start it.
func Prepare(t testing.TB, config Config) *Launch {
	t.Helper()
	home := Directory(t)
	argv := append(slices.Clone(config.Launcher), Binary(t, "a13n-envd"))
	l := &Launch{
		Cmd:              exec.Command(argv[0], argv[1:]...),
		Workspace:        Directory(t),
		RuntimeDirectory: filepath.Join(home, "run"),
		Account:          Unprivileged(t),
		Log:              NewLog(t),
	}
	env := []string{
		RaceSettings,
		"A13N_ENVD_RUNTIME_DIR=" + l.RuntimeDirectory,
		"A13N_ENVD_STATE_DIR=" + filepath.Join(home, "state"),
		"A13N_ENVD_DEFAULT_WORKING_DIRECTORY=" + l.Workspace,
	}
	if !config.Bare {
		env = append(env, "PATH=/usr/local/bin:/usr/bin:/bin", "A13N_ENVD_FULL_CONTROL=true")
	}
	switch {
	case os.Geteuid() != 0:
	case config.Ordinary:
		config.Attributes.Credential = &syscall.Credential{Uid: uint32(l.Account.UID), Gid: uint32(l.Account.GID)}
	default:
		env = append(env, fmt.Sprint("A13N_ENVD_EXECUTION_UID=", l.Account.UID), fmt.Sprint("A13N_ENVD_EXECUTION_GID=", l.Account.GID))
	}
	if config.Limits != nil {
		settings, err := json.Marshal(map[string]Limits{"limits": config.Limits})
		require.NoError(t, err)
		env = append(env, "A13N_ENVD_CONFIG_JSON="+string(settings))
	}
	if config.JSON != "" {
		file := filepath.Join(home, "config.json")
		require.NoError(t, os.WriteFile(file, []byte(config.JSON), 0o644))
		l.Cmd.Args = append(l.Cmd.Args, "--config", file)
	}
	l.Cmd.Env, l.Cmd.Dir, l.Cmd.Stderr, l.Cmd.SysProcAttr = slices.Concat(env, config.Env), home, l.Log, &config.Attributes
	return l
}

// RaceSettings spare a binary built with -race its second of sleep at exit.
const RaceSettings = "GORACE=atexit_sleep_ms=0"

// Path returns the absolute path of a name in the workspace.
func (l *Launch) Path(name string) string { return filepath.Join(l.Workspace, name) }

// Read returns a file of the workspace, without asking the daemon.
func (l *Launch) Read(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(l.Path(name))
	require.NoError(t, err)
	return string(content)
}

// Write makes a file of the unprivileged account in the workspace, without
// asking the daemon, and returns its path.
func (l *Launch) Write(t testing.TB, name, content string) string {
	t.Helper()
	require.NoError(t, os.WriteFile(l.Path(name), []byte(content), 0o644))
	require.NoError(t, os.Chown(l.Path(name), l.Account.UID, l.Account.GID))
	return l.Path(name)
}

// Names lists the workspace, hidden names included, without asking the daemon.
func (l *Launch) Names(t testing.TB) []string {
	t.Helper()
	entries, err := os.ReadDir(l.Workspace)
	require.NoError(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// A Log collects a binary's stderr.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

// NewLog returns a Log that fails the test if it shows a crash or a race.
func NewLog(t testing.TB) *Log {
	log := new(Log)
	t.Cleanup(func() {
		text := log.String()
		assert.NotRegexp(t, `(?m)DATA RACE|^panic: |^fatal error: |^goroutine \d+ `, text)
		if t.Failed() {
			t.Logf("stderr ends:\n%s", text[max(len(text)-2048, 0):])
		}
	})
	return log
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// CutFrom takes out and returns all from the first marker on, such as a dump that the test asked for.
func (l *Log) CutFrom(marker string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	kept, rest, _ := strings.Cut(l.text.String(), marker)
	l.text.Truncate(len(kept))
	return rest
}
