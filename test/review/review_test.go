//go:build linux

package review

import (
	"cmp"
	"encoding/json"
	"io"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/users"
)

func TestMain(m *testing.M) { users.Main(m) }

// A developer is an ordinary account, in the folder of its project.
type developer struct {
	*users.User
	t       *testing.T
	project string
	// box is the sandbox's name, which is free on a shared engine too.
	box string
}

func newDeveloper(t *testing.T, driver string) (d *developer, createFlags []string) {
	t.Parallel()
	d = &developer{User: users.New(t, users.Single), t: t}
	d.project, d.box = filepath.Join(d.Home, "demo"), "review-"+filepath.Base(d.Home)
	d.WriteFile(".gitconfig", "[user]\nname = Ada\nemail = ada@example.test\n[init]\ndefaultBranch = main\n", 0o644)
	d.sh("mkdir demo; echo out/ >demo/.gitignore")
	d.Offer("git")
	d.Adjust = func(cmd *exec.Cmd) { cmd.Dir = d.project }
	return d, append(d.Driver(driver), "--network", "none")
}

// sh runs a script outside the sandbox, where the CLI is called sandbox.
func (d *developer) sh(script string) string {
	d.t.Helper()
	cmd := d.Command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-ec", `own=$PATH PATH=/usr/bin:/bin; sandbox() { PATH=$own "$0" "$@"; }; ` + script, d.CLI}
	output, err := cmd.CombinedOutput()
	require.NoError(d.t, err, "%s\n%s", script, output)
	return string(output)
}

func (d *developer) inside(script string) string {
	d.t.Helper()
	return d.Sh(d.box, "cd /workspace; "+script)
}

func (d *developer) changed(args ...string) (paths []string) {
	d.t.Helper()
	var stat struct{ Files []struct{ Path string } }
	require.NoError(d.t, json.Unmarshal([]byte(d.Run(append([]string{"diff", "--stat", "--json"}, args...)...)), &stat))
	for _, f := range stat.Files {
		paths = append(paths, f.Path)
	}
	return paths
}

func (d *developer) onTerminal(variable string, args ...string) string {
	d.t.Helper()
	terminal, screen, err := pty.Open()
	require.NoError(d.t, err)
	defer terminal.Close()
	cmd := d.Command(args...)
	cmd.Env, cmd.Stdout = append(cmd.Env, "TERM=xterm", variable), screen
	require.NoError(d.t, cmp.Or(cmd.Start(), screen.Close()))
	shown, _ := io.ReadAll(terminal) // a terminal ends with EIO
	require.NoError(d.t, cmd.Wait())
	return string(shown)
}

func TestFromACopyToAnApply(t *testing.T) {
	for _, driver := range []string{"native", "container"} {
		t.Run(driver, func(t *testing.T) {
			d, flags := newDeveloper(t, driver)
			d.sh(`git init -q; mkdir src; seq 9 >src/file; echo 1 >old; git add .; git commit -qm first; echo KEY=mine >.env; echo 1 >"$(printf 'odd\377')"`)
			d.Run(append([]string{"create", d.box, "--copy", "."}, flags...)...)
			require.Empty(t, d.Run("diff"))

			d.inside(`sed -i 's/1/agent\x1b[2J/' src/file; git commit -qam agents`)
			d.inside(`mv old new; mkdir out .vscode; echo 1 >out/built; echo {} >.vscode/tasks.json; printf '\0\1' >binary`)
			require.Equal(t, []string{".vscode/tasks.json", "binary", "new", "src/file"}, d.changed())
			require.Equal(t, []string{"src/file"}, d.changed("--step", "1"))
			require.Contains(t, d.sh("cd src; sandbox diff -- file"), "-1\n+agent\x1b[2J\n")
			require.Contains(t, d.onTerminal("PAGER=/bin/sed s/^/paged:/", "diff"), "paged:\x1b[32m+agent^[[2J\x1b[0m")
			d.sh("sandbox diff | git apply --check")
			require.Contains(t, d.sh("sandbox apply --branch fix; git log --format=%s fix"), "\nagents\nfirst\n")

			// The user has worked meanwhile.
			d.sh("sed -i s/1/user/ src/file")
			require.Contains(t, d.sh(`sandbox apply || echo "exit $?"; test -e old`), "src/file: changed on both sides")
			d.sh("git checkout -q src/file; echo user >>src/file")
			require.Contains(t, d.sh("sandbox apply"), ".vscode/tasks.json: tools run it unasked")
			d.sh("grep -q agent src/file; grep -q user src/file; test -e new -a ! -e old -a ! -e out -a ! -e .vscode")
			require.Equal(t, []string{".vscode/tasks.json"}, d.changed())
			d.sh("sandbox apply --revert; test -e old -a ! -e binary; grep -q user src/file")

			// Their own files are no changes of the sandbox's, however they got in, and whatever is undone.
			d.Run("checkpoint", d.box, "early")
			d.sh("echo 1 >copied; sandbox cp copied " + d.box + ":/workspace; rm odd*; echo 1 >later; git add later src; git commit -qm second")
			require.NotContains(t, d.changed(), "copied")
			d.Run("run", "--name", d.box, "--", "true")
			require.Equal(t, "user\n", d.inside("test ! -e odd*; git show HEAD:src/file | tail -1; git diff --quiet HEAD -- src later"))
			changes := []string{".vscode/tasks.json", "binary", "new", "src/file"}
			require.Equal(t, changes, d.changed())
			twin := d.box + "-twin"
			d.Run("fork", d.box, twin)
			d.Run("undo", d.box)
			require.Equal(t, changes, d.changed(d.box))
			require.Equal(t, changes, d.changed(twin))
			d.Run("reset", "--yes", d.box, "--copy", ".")
			require.Empty(t, d.changed(d.box))
			d.Run("rollback", "--yes", d.box, "early")
			require.Equal(t, changes, d.changed(d.box))
			d.Run("apply", d.box)
			require.Contains(t, d.Run("apply", twin), "Nothing to apply")
			d.sh("test -e later -a -e copied -a -e binary; grep -q user src/file")

			d.Run("reset", "--yes", d.box)
			require.Contains(t, d.Fail("apply", d.box), "nothing to be compared with")
		})
	}
}
