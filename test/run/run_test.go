//go:build linux

package run

import (
	"encoding/json"
	"io"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
)

const repository = `git init -q; mkdir src build; printf 'one\ntwo\nthree\nfour\nfive\n' >src/list; echo build >.gitignore; git add .; git commit -qm first
	echo draft >src/draft; echo big >build/out; echo local >build/settings`

// newDeveloperWithEngine also returns a name that is free on the shared engine, and deletes that sandbox at the end.
func newDeveloperWithEngine(t *testing.T) (*developer, string) {
	t.Helper()
	d := newDeveloper(t, users.Range, repository)
	d.Driver("container")
	d.Env = append(d.Env, "A13N_SANDBOX_IMAGE="+harness.ImageName())
	name := "run-" + filepath.Base(d.Home)
	t.Cleanup(func() { d.try("", "delete", "--yes", name) })
	return d, name
}

func TestARunWorksOnACopyAndReturnsToIt(t *testing.T) {
	d := newDeveloper(t, users.Range, repository)
	before := d.sh(fingerprint)
	d.directory = filepath.Join(d.project, "src")
	first := d.try("piped\n", "run", "-e", "WORD=set", "--", "sh", "-c", `pwd; ls ..; git status -s; cat; echo $WORD; sed -i s/one/ONE/ list; curl -s other.test; exit 7`)
	require.Equal(t, outcome{"/workspace/src\nsrc\n?? draft\npiped\nset\n", first.stderr, 7}, first)
	for _, said := range []string{`made "demo"`, "home: not mounted", "left out, as ignored: build", "denied other.test", "src/list", "a13n-sandbox apply demo"} {
		require.Contains(t, first.stderr, said)
	}
	d.directory = d.project
	require.Equal(t, before, d.sh(fingerprint), "the checkout was written")

	d.sh("sed -i s/five/FIVE/ src/list")
	second := d.run("head -1 src/list; tail -1 src/list; ls build; curl -fsS https://other.test/hello/", "--include", "build/settings", "--allow-host", "other.test")
	require.Equal(t, "ONE\nFIVE\nsettings\nhello\n", second.stdout)
	require.Contains(t, second.stderr, "merged in your changes to build/settings, src/list")

	for _, flag := range []string{"--preset=python", "--driver=container", "--cpus=1", "--network=none", "--ttl=1h", "--label=a=b", "--home-mount=ro"} {
		require.Regexp(t, `(?s)was made with another .*--new`, d.Fail("run", flag, "--", "true"), flag)
	}
	require.Equal(t, "settings\n", d.run("ls build", "--image=host").stdout)
	require.Equal(t, "hello\n", d.run("curl -fsS http://127.0.0.1:8080/hello/", "--host-port=8080:80").stdout)
	require.Equal(t, 127, d.try("", "run", "--", "no-such-program").code)

	// An agent gets its key and hosts in a sandbox that was made without it, but not a host that the user has denied.
	d.WriteFile(".config/a13n-sandbox/agents/own.toml", `program = "sh"
		hosts = ["own.test", "unwanted.test"]
		keys = [{variable = "OWN_KEY", url = "https://model.test"}]`, 0o644)
	d.Env = append(d.Env, "OWN_KEY=the-real-key")
	d.Run("deny", "demo", "unwanted.test")
	d.Run("run", "own", "--", "-ec", `curl -fsS -H "Authorization: $OWN_KEY" https://model.test/hello/ https://own.test/hello/; ! curl -s https://unwanted.test`)
	require.Equal(t, []string{"model.test/hello/ the-real-key"}, network.HeardOf("model.test/"))

	d.sh("sed -i s/one/1/ src/list")
	require.Regexp(t, `(?s)src/list: changed on both sides.*--new`, d.Fail("run", "--", "true"))
	fresh := d.run("head -1 src/list", "--new")
	require.Equal(t, "1\n", fresh.stdout)
	require.Contains(t, fresh.stderr, `made "demo-2"`)

	d.directory = d.Home
	require.Contains(t, d.Fail("run", "--", "true"), "is no project")
	d.sh("mkdir other")
	d.directory = filepath.Join(d.Home, "other")
	require.Contains(t, d.Fail("run", "--name", "demo", "--", "true"), "is a copy of")
	require.Contains(t, d.Fail("run", "make"), "run -- make")
}

func TestARunThatNeedsAnotherDaemonChangesNothing(t *testing.T) {
	d, name := newDeveloperWithEngine(t)
	d.run("true", "--driver=container", "--name", name, "--network=none")
	d.sh("echo later >src/draft")
	require.Regexp(t, `(?s)made without the gateway.*--new`, d.Fail("run", "--allow-host", "other.test", "--", "true"))
	require.Equal(t, "draft\n", d.Sh(name, "cat src/draft"))
}

func TestWithPipesAHangUpLeavesTheProgramAndTerminateEndsIt(t *testing.T) {
	d := newDeveloper(t, users.Single, "touch file")
	const script = `trap 'echo ending; exit 5' TERM; echo started; while :; do sleep 0.05; done`
	interrupt := func(signal syscall.Signal, args ...string) (string, int) {
		cmd := d.Command(args...)
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		_, err = io.ReadFull(stdout, make([]byte, len("started\n")))
		require.NoError(t, err)
		require.NoError(t, cmd.Process.Signal(signal))
		rest, _ := io.ReadAll(stdout)
		_ = cmd.Wait() // the state tells
		return string(rest), cmd.ProcessState.ExitCode()
	}
	_, code := interrupt(syscall.SIGHUP, "run", "--", "sh", "-c", script)
	require.Equal(t, 129, code)
	require.Contains(t, d.Fail("run", "--", "true"), "sh still runs")
	require.Contains(t, d.Fail("run", "--", "sh", "-c", "true"), "other arguments")
	rest, code := interrupt(syscall.SIGTERM, "attach")
	require.Equal(t, []any{"ending\n", 5}, []any{rest, code})
	require.Contains(t, d.Fail("attach"), "nothing that run started is left")
}

func TestAPauseOfAProgramWithoutTurnsMakesAStep(t *testing.T) {
	d := newDeveloper(t, users.Single, "touch file")
	harness.Until(t, "a pause has made a step", func() bool {
		d.run("echo line >>file; sleep 2")
		return strings.Contains(d.Run("log", "--json"), `"cause":"pause"`)
	})
}

func TestAttemptsAreComparedAndOneIsApplied(t *testing.T) {
	d := newDeveloper(t, users.Range, repository)
	made := d.try("task\n", "run", "--attempts", "3", "--", "sh", "-c", `cat; seq $A13N_SANDBOX_ATTEMPT >answer`)
	require.Zero(t, made.code, made.stderr)
	require.ElementsMatch(t, []string{"demo-try-1 | task", "demo-try-2 | task", "demo-try-3 | task", ""}, strings.Split(made.stdout, "\n"))

	type row struct {
		Name         string
		ExitCode     int `json:"exit_code"`
		Files, Added int
	}
	var rows []row
	require.NoError(t, json.Unmarshal([]byte(d.Run("compare", "--json", "--", "sh", "-c", `echo noise | tee report >>answer; test $(wc -l <answer) = 3`)), &rows))
	require.Equal(t, []row{{"demo-try-1", 1, 1, 1}, {"demo-try-2", 0, 1, 2}, {"demo-try-3", 1, 1, 3}}, rows)
	require.Regexp(t, `demo-try-2 +- +1 +\+2 -0`, d.Run("compare"))
	require.Contains(t, d.Run("compare", "demo-try-1", "--", "./missing"), "cannot be run")
	require.NotContains(t, d.Run("list"), "trial")

	require.Contains(t, d.Fail("apply"), "name one of demo-try-1, demo-try-2, demo-try-3")
	d.Run("apply", "demo-try-2")
	require.Equal(t, "1\n2\n?? answer\n?? src/draft\n", d.sh("cat answer; git status -s"))
	require.Contains(t, d.run("true").stderr, `made "demo"`)
}

func TestTheWholeFlowOnTheContainerDriver(t *testing.T) {
	d, name := newDeveloperWithEngine(t)
	d.run("echo six >>src/list", "--driver=container", "--name", name)
	require.Regexp(t, name+` +running +blank .* container`, d.Run("list"))
	d.run("rm -rf src .git")
	require.Contains(t, d.Run("log"), "rm -rf src .git")
	d.Run("undo")
	require.Equal(t, "first\n", d.run("git log --format=%s").stdout)
	require.Contains(t, d.Run("diff"), "\n+six\n")
	d.Run("apply")
	require.Equal(t, "six\ndraft\n", d.sh("tail -1 src/list; cat src/draft"))
}
