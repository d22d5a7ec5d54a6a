//go:build linux

package sandboxes

import (
	"bufio"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// background starts a command that runs until the test ends, and returns what it prints.
func (u user) background(args ...string) *bufio.Reader {
	cmd := u.command(args...)
	printed, err := cmd.StdoutPipe()
	require.NoError(u.t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(u.t, cmd.Start())
	u.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGINT) // it may have ended
		_ = cmd.Wait()
	})
	return bufio.NewReader(printed)
}

func nextLine(t *testing.T, from *bufio.Reader) string {
	t.Helper()
	line, err := from.ReadString('\n')
	require.NoError(t, err, line)
	return line
}

func TestEveryCommandTakesTheName(t *testing.T) {
	u := newUser(t)
	name := u.create()

	changes := u.background("watch", name, "--ignore=*.log")
	require.Contains(t, nextLine(t, changes), "watching /workspace")
	shell := u.command("shell", name)
	shell.Stdin = strings.NewReader("echo hello >index.html; python3 -m http.server 3000 --bind 127.0.0.1 &\n")
	require.NoError(t, shell.Run())
	require.Equal(t, "created  /workspace/index.html\n", nextLine(t, changes))

	// The server has outlived its shell, and has no network but the sandbox's loopback.
	harness.Until(t, "the server listens", func() bool { return u.try("exec", name, "--", "curl", "-s", "127.0.0.1:3000").code == 0 })
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(nextLine(t, u.background("forward", name, "0:3000")))
	response, err := http.Get("http://" + address)
	require.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, "hello\n", string(page))

	require.Equal(t, outcome{"out\n", "err\n", 7}, u.try("exec", name, "--", "sh", "-c", "echo out; echo err >&2; exit 7"))
	require.Contains(t, u.run("__complete", "exec", name[:6]), name+"\n")
	u.run("checkpoint", name, "first")
	require.Contains(t, u.run("__complete", "rollback", name, ""), "first\n")
	require.Contains(t, u.run("checkpoint", name, "--list", "--json"), `[{"tag":"first",`)

	u.run("session", "close", name)
	require.Equal(t, 1, u.try("exec", name, "--", "pgrep", "python3").code, "the next command gets a new Session")
}

func TestOnlyRootReachesTheDaemon(t *testing.T) {
	u := newUser(t)
	name := u.create()
	const knock = `python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("/var/lib/a13n-envd/envd.sock")'`
	require.Contains(t, u.try("exec", name, "--", "sh", "-c", knock).stderr, "Permission denied")
	u.sh(name, "sudo "+knock)
}

func TestLimitsAreEnforcedOrRefused(t *testing.T) {
	u := newUser(t)
	name := u.create("--memory=200m", "--cpus=0.5", "--pids=100")
	require.Equal(t, "209715200 500000000 100", u.inspect(name, "{{.HostConfig.Memory}} {{.HostConfig.NanoCpus}} {{.HostConfig.PidsLimit}}"))
	require.Equal(t, 128+9, u.try("exec", name, "--", "python3", "-c", "b = b'x' * (400 << 20)").code)
	require.Equal(t, "alive\n", u.sh(name, "echo alive"))

	// As an engine does whose kernel has no such controller.
	lax := u.throughEngine(`for word; do shift; case $word in --pids-limit=*) ;; *) set -- "$@" "$word" ;; esac; done`)
	other := u.name("lax-")
	lax.refused("cannot limit processes", "create", other, "--network=none", "--pids=100")
	require.Empty(t, u.containers(other))
}

func TestBadInputIsNamedAndMakesNothing(t *testing.T) {
	u := newUser(t)
	name := u.name("never-")
	u.write("file", "")
	for why, args := range map[string][]string{
		"1 to 64 characters":       {"create", ""},
		"colon or a slash":         {"create", "a:b"},
		"cannot be printed":        {"create", "a\x1b[2Jb"},
		"none, ro and rw":          {"create", name, "--home-mount=yes"},
		`"host" is none of`:        {"create", name, "--network=host"},
		"choose one":               {"create", name, "--network=none", "--allow-host=a.test"},
		"takes a network":          {"create", name, "--network=none", "--secret=TOKEN:a.test"},
		"set NO_SUCH_TOKEN":        {"create", name, "--secret=NO_SUCH_TOKEN:a.test"},
		"hosts[0] is not a name":   {"create", name, "--allow-host=bad host"},
		"is not a directory":       {"create", name, "--copy=file"},
		"at least 32 MiB":          {"create", name, "--memory=512"},
		"pyhton":                   {"create", name, "--preset=pyhton"},
		"there is no sandbox":      {"exec", name, "--", "true"},
		"put the command after --": {"exec", name, "true"},
		"one target too many":      {"exec", name, "--local", "--", "true"},
		"use exec --tty":           {"shell", name, "ls"},
		"a target by itself":       {"exec", "--sandbox", name, "--local", "--", "true"},
		"has its policy":           {"exec", name, "--allow-host=a.test", "--", "true"},
		"two sandboxes":            {"cp", "a:file", "b:file", "."},
	} {
		u.refused(why, args...)
	}
	require.Empty(t, u.containers(name))
	u.with("A13N_SANDBOX_ENGINE=no-such-engine").refused("no-such-engine", "list")
	u.with("A13N_SANDBOX_IMAGE=no-such-image").refused("no-such-image", "create", name)
}
