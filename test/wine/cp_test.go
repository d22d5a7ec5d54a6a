//go:build linux

package wine

import (
	"io"
	"slices"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// A daemon is a real one, which a machine reaches by its URL.
type daemon struct {
	*machine
	*harness.Server
}

func (m *machine) dial() daemon {
	return daemon{m, harness.Serve(m.t, harness.Config{Carrier: harness.GRPC})}
}

func (d daemon) args(command string, args ...string) []string {
	return slices.Concat([]string{command, "--url", d.Endpoint.URL, "--token-file", d.TokenFile}, args)
}

func (d daemon) inside(script string) string {
	d.t.Helper()
	return d.run(d.args("exec", "--", "sh", "-ec", script)...)
}

func TestExecKeepsArgumentsBytesAndTheExitCode(t *testing.T) {
	d := windows(t).dial()
	const input = "a\r\nb\n\x1a\x00\xff"
	ended := d.try(input, d.args("exec", "--", "sh", "-c", `printf '<%s>' "$@"; cat; echo no >&2; exit 7`, "sh", "", `a "b" \`, `%PATH% ^ & *`, "é✓")...)
	require.Equal(t, result{7, `<><a "b" \><%PATH% ^ & *><é✓>` + input, "no\n"}, ended)
}

// Wine's console draws what it is given anew, so only the text can be checked.
func TestATerminalHasTheConsolesSizeAndItsKeys(t *testing.T) {
	d := windows(t).dial()
	cmd := d.command(slices.Concat(d.cli, d.args("exec", "--tty", "--", "sh", "-c", `stty raw -echo; stty size >size; head -c 3 >keys; exit 7`))...)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 31, Cols: 97})
	require.NoError(t, err)
	defer terminal.Close()
	go func() { _, _ = io.Copy(io.Discard, terminal) }()
	harness.Until(t, "the command reads", func() bool { return slices.Contains(d.Names(t), "keys") })
	const keys = "a\x1ab" // Ctrl-Z is no end of input
	_, err = terminal.WriteString(keys)
	require.NoError(t, err)
	_ = cmd.Wait()
	require.Equal(t, 7, cmd.ProcessState.ExitCode())
	require.Equal(t, "31 97\n"+keys, d.Read(t, "size")+d.Read(t, "keys"))
}

func TestACopyTakesWindowsPathsAndLeavesCredentials(t *testing.T) {
	d := windows(t).dial()
	d.sh(`mkdir -p src/deep .aws; echo 1 >src/deep/file; echo KEY=1 >src/.ENV; echo KEY=2 >.env; ln .env src/other; printf '[default]\naws_secret_access_key=1' >.aws/credentials`)
	d.run(d.args("cp", onZ(d.project)+`\.`, ":all")...)
	d.run(d.args("cp", `src\deep`, `.\src\deep\file`, ":.")...)
	require.Equal(t, "./all/src/deep/file\n./deep/file\n./file\n", d.inside("find . -type f | sort"))

	d.inside("echo 2 >all/src/deep/file")
	d.run(d.args("cp", ":all/src", onZ(d.project)+`\`)...)
	require.Equal(t, "2", d.sh("cat src/deep/file"))
	d.sh("echo mine >src/deep/file")
	d.refuses("would replace changes", d.args("cp", ":all/src", "z:"+d.project)...)
}

func TestACopyOutRefusesNamesThatClash(t *testing.T) {
	onEach(t, func(t *testing.T, m *machine) {
		d := m.dial()
		d.inside(`mkdir files folders closed accents link mine; echo 1 >files/a; echo 2 >files/A; echo 0 >files/0
			mkdir folders/d folders/D; touch folders/d/1 folders/D/2; touch closed/x closed/X; chmod 555 closed; touch accents/é accents/É
			ln -s .. link/Up; mkdir link/up; touch link/up/out; echo theirs >mine/README`)
		for _, source := range []string{"files", "folders", "closed", "accents", "link"} {
			d.refuses("is the same as", d.args("cp", "--force", ":"+source, ".")...)
		}
		d.refuses("is the same as", d.args("cp", ":files/a", ":files/A", ".")...)

		d.sh("mkdir mine; echo mine >mine/readme; touch --date=2001-01-01 mine/readme")
		d.refuses(`/mine/README": it is the same as "readme"`, d.args("cp", ":mine", ".")...)
		d.run(d.args("cp", "--force", ":mine", ".")...)
		require.Equal(t, "theirs", d.sh("cat mine/*"))
	})
}

func TestACopyOutRefusesNamesThatWindowsCannotHold(t *testing.T) {
	onEach(t, func(t *testing.T, m *machine) {
		d, names := m.dial(), []string{"a:b", `..\..\up`, "what?", "tab\t", "\xff"}
		if m.isWindows {
			names = append(names, "nul", "Com1.txt", "dot.", "space ")
		}
		for _, name := range names {
			d.sh(`cd "$1"; rm -rf out; mkdir -p out/z; touch out/0 "out/z/$2"`, d.Workspace, name)
			d.refuses("nothing was written, since this machine cannot take the name", d.args("cp", ":out", ".")...)
		}
	})
}

func TestNoSpellingReachesAGuardedFile(t *testing.T) {
	onEach(t, func(t *testing.T, m *machine) {
		d := m.dial()
		d.sh("mkdir -p .git/objects .git/refs .git/hooks .vscode; echo ref: >.git/HEAD; echo mine >.vscode/tasks.json")
		want := d.files()
		d.inside(`mkdir -p .GIT/hooks GIT~1/hooks .VSCode; for file in .GIT/hooks/pre-commit GIT~1/hooks/pre-push .VSCode/TASKS.json .ENVRC plain; do echo theirs >$file; done`)
		d.run(d.args("cp", ":.", ".")...)
		want["plain"] = "theirs\n"
		require.Equal(t, want, d.files())
		d.refuses("the short name", d.args("cp", "--force", ":.", ".")...)
	})
}

func TestLinksAndExecuteBitsSurviveACopyOutAndIn(t *testing.T) {
	d := windows(t).dial()
	d.inside(`mkdir -p tree/sub; cd tree; printf '#!/bin/sh\n' >script; cp /bin/true program; chmod 755 script; echo 1 >text; echo 2 >fixed; chmod 444 fixed
		ln text twin; ln -s text link; ln -s sub folder; ln -s /etc/passwd away`)
	// Wine makes a file writable when its time is set.
	const describe = `chmod u+w fixed; find . -type f -printf '%p %m %n %s\n' -o -printf '%p %y %l\n' | sort`
	for range 2 {
		d.run(d.args("cp", ":tree", ".")...)
	}
	d.run(d.args("cp", "tree", ":back")...)
	require.Equal(t, d.inside("cd tree; "+describe), d.inside("cd back; "+describe))
}
