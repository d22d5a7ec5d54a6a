//go:build linux

package sandboxes

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

var engineProgram = cmp.Or(os.Getenv("SANDBOX_TEST_ENGINE"), "docker")

func TestMain(m *testing.M) { harness.Main(m) }

// needAllOfTheDrivers skips a test that is too slow for every run.
func needAllOfTheDrivers(t *testing.T) {
	t.Helper()
	if os.Getenv("SANDBOX_TEST_DRIVERS") != "all" {
		t.Skip("is slow: run make test-drivers")
	}
}

// A user has a home, a configuration and a working directory of their own.
type user struct {
	t         *testing.T
	home, dir string
	env       []string
	// enter goes before each command, if the user is on an island.
	enter []string
}

func newUser(t *testing.T) user {
	t.Helper()
	t.Parallel()
	u := user{t: t, home: filepath.Join(harness.Directory(t), `my "home", sweet`), dir: harness.Directory(t)}
	require.NoError(t, os.Mkdir(u.home, 0o777))
	require.NoError(t, os.Chmod(u.home, 0o777))
	return u.with("HOME="+u.home, "XDG_CONFIG_HOME="+u.home, "XDG_STATE_HOME=", "XDG_DATA_HOME=", "A13N_SANDBOX_YES=", "NO_COLOR=", "TERM=xterm", harness.RaceSettings,
		"A13N_SANDBOX_ENGINE="+engineProgram, "A13N_SANDBOX_IMAGE="+harness.NeedImage(t), "A13N_SANDBOX_BUILD_NETWORK=host")
}

func (u user) with(variables ...string) user {
	u.env = slices.Concat(u.env, variables)
	return u
}

// throughEngine puts a script before the engine. It may change "$@".
func (u user) throughEngine(script string) user {
	path := filepath.Join(harness.Directory(u.t), "engine")
	// Written by another process, since a fork of ours could hold the file open and make it busy.
	write := exec.Command("sh", "-c", `cat >"$0" && chmod +x "$0"`, path)
	write.Stdin = strings.NewReader("#!/bin/sh\n" + script + "\nexec " + engineProgram + " \"$@\"\n")
	require.NoError(u.t, write.Run())
	return u.with("A13N_SANDBOX_ENGINE=" + path)
}

func (u user) command(args ...string) *exec.Cmd {
	return u.program(harness.Binary(u.t, "a13n-sandbox"), args...)
}

func (u user) program(name string, args ...string) *exec.Cmd {
	argv := slices.Concat(u.enter, []string{name}, args)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Dir = append(os.Environ(), u.env...), u.dir
	return cmd
}

type outcome struct {
	stdout, stderr string
	code           int
}

func (u user) try(args ...string) outcome {
	var stdout, stderr strings.Builder
	cmd := u.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run() // the state tells
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (u user) run(args ...string) string {
	u.t.Helper()
	result := u.try(args...)
	require.Zero(u.t, result.code, "%q: %s%s", args, result.stdout, result.stderr)
	return result.stdout
}

// refused expects the CLI to fail by itself, and to say why.
func (u user) refused(why string, args ...string) {
	u.t.Helper()
	result := u.try(args...)
	require.Equal(u.t, 125, result.code, "%q: %s%s", args, result.stdout, result.stderr)
	require.Contains(u.t, result.stderr, why)
}

// name returns one that no other test has, and deletes its sandbox at the end if there is one.
func (u user) name(start string) string {
	name := start + strings.ToLower(rand.Text()[:8])
	u.t.Cleanup(func() { u.try("delete", "--yes", "--", name) })
	return name
}

// create makes a sandbox that has no network.
func (u user) create(flags ...string) string {
	u.t.Helper()
	name := u.name("box-")
	u.run(append([]string{"create", name, "--network=none"}, flags...)...)
	return name
}

func (u user) sh(name, script string) string {
	u.t.Helper()
	return u.run("exec", "--sandbox="+name, "--", "sh", "-ec", script)
}

func (u user) write(name, content string) {
	path := filepath.Join(u.dir, name)
	require.NoError(u.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(u.t, os.WriteFile(path, []byte(content), 0o644))
}

func (u user) read(name string) string {
	content, err := os.ReadFile(filepath.Join(u.dir, name))
	require.NoError(u.t, err)
	return string(content)
}

// A row is one of list --json.
type row struct {
	Name, ID, State, Preset, Network, Error string
	Home                                    string   `json:"home_mount"`
	Capabilities                            []string `json:"added_capabilities"`
}

// listed returns nil if there is no such sandbox.
func (u user) listed(name string) *row {
	u.t.Helper()
	var rows []*row
	require.NoError(u.t, json.Unmarshal([]byte(u.run("list", "--json")), &rows))
	rows = slices.DeleteFunc(rows, func(r *row) bool { return r.Name != name })
	require.LessOrEqual(u.t, len(rows), 1)
	return cmp.Or(rows...)
}

func (u user) engine(args ...string) string {
	u.t.Helper()
	var stderr strings.Builder
	cmd := u.program(engineProgram, args...)
	cmd.Stderr = &stderr
	printed, err := cmd.Output()
	require.NoError(u.t, err, stderr.String())
	return strings.TrimSpace(string(printed))
}

func (u user) containers(name string) []string {
	u.t.Helper()
	hash := sha256.Sum256([]byte(name)) // since Podman's filters take no quotes
	return strings.Fields(u.engine("ps", "--all", "--quiet", fmt.Sprintf("--filter=name=%x", hash[:6])))
}

func (u user) container(name string) string {
	u.t.Helper()
	containers := u.containers(name)
	require.Len(u.t, containers, 1)
	return containers[0]
}

func (u user) inspect(name, template string) string {
	u.t.Helper()
	return u.engine("inspect", "--format="+template, u.container(name))
}
