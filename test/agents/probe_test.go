//go:build linux

package agents

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
)

// shellProfile is that of an agent which takes each query for a script.
const shellProfile = `program = "sh"
hosts = ["meeting.test"]
[clean]
skills = "~/skills"
usual_skills = ["ours", "~/catalog"]
[clean.probe]
arguments = ["-c", '''say() { printf '{"text": "%s", "tokens": 10}\n' "$*"; }; eval "$(cat)"; echo '{"end": true}' ''']
events = [{ unless = { text = "" }, turn = true, text = "text", prompt_tokens = ["tokens"] }, { when = { end = "true" }, ends = true }]
`

func newProber(t *testing.T, scripts ...string) *developer {
	t.Parallel()
	for i, script := range scripts {
		scripts[i] = `"` + strings.ReplaceAll(script, `"`, `""`) + `",`
	}
	d := newDeveloper(t, users.Range).withCatalog(scripts...)
	d.WriteFile(".config/a13n-sandbox/agents/shell.toml", shellProfile, 0o644)
	return d
}

func (d *developer) exitCode(arguments ...string) (int, string) {
	cmd := d.Command(arguments...)
	output, _ := cmd.CombinedOutput()
	return cmd.ProcessState.ExitCode(), string(output)
}

func TestTwoProbesAtOnceShareNothing(t *testing.T) {
	// Each writes its word, waits for the other to have done so, and then says what it finds.
	const script = `for f in ~/seen ~/skills/juggle/seen /workspace/seen /tmp/seen /dev/shm/seen; do echo %s >>$f; done
curl -fsS https://meeting.test/both && say $(cat ~/seen ~/skills/juggle/seen /workspace/seen /tmp/seen /dev/shm/seen)`
	d := newProber(t, fmt.Sprintf(script, "a"), fmt.Sprintf(script, "b"))
	meeting := make(chan struct{})
	world.Web.HandleFunc("meeting.test/both", func(_ http.ResponseWriter, r *http.Request) {
		select {
		case meeting <- struct{}{}:
		case <-meeting:
		case <-r.Context().Done():
		}
	})
	d.Run(probe("shell", "--yes", "--workers", "2")...)
	said := map[string]string{}
	for _, r := range d.records() {
		said[r.QueryID] = r.Reasoning
	}
	require.Equal(t, map[string]string{"query-1": "a a a a a", "query-2": "b b b b b"}, said)
}

func TestAKilledRunLeavesNoSandboxAndResumesWithEachRecordOnce(t *testing.T) {
	d := newProber(t, "say one", "curl -fsS https://meeting.test/held; say two", "say three")
	arrived, ended := make(chan struct{}), make(chan struct{})
	var first sync.Once
	world.Web.HandleFunc("meeting.test/held", func(_ http.ResponseWriter, r *http.Request) {
		first.Do(func() {
			close(arrived)
			<-r.Context().Done()
			close(ended)
		})
	})
	isClosed := func(c chan struct{}) func() bool {
		return func() bool {
			select {
			case <-c:
				return true
			default:
				return false
			}
		}
	}
	cmd := d.Command(probe("shell", "--yes", "--attempts", "2", "--copy", ".")...)
	require.NoError(t, cmd.Start())
	harness.Until(t, "the second probe runs", isClosed(arrived))
	require.JSONEq(t, "[]", d.Run("list", "--json"))
	require.NoError(t, cmd.Process.Kill())
	require.Error(t, cmd.Wait())
	harness.Until(t, "its sandbox has ended", isClosed(ended))
	require.Len(t, d.records(), 1)

	d.Run(probe("shell", "--yes", "--attempts", "2", "--copy", ".")...)
	var made []string
	for _, r := range d.records() {
		made = append(made, fmt.Sprint(r.Reasoning, r.Attempt))
	}
	require.Equal(t, []string{"one1", "two1", "three1", "one2", "two2", "three2"}, made)
	left, _ := filepath.Glob(filepath.Join(d.Data(), "sandboxes", "*"))
	require.Empty(t, left)
	require.Contains(t, d.Fail("diff"), "there is no sandbox")
	require.Contains(t, d.Run(probe("shell", "--attempts", "2", "--copy", ".")...), "6 probes", "with nothing to do, it asks nothing")
	d.write("project/src/main.txt", "changed")
	require.Contains(t, d.Fail(probe("shell", "--copy", ".")...), "name a new file")
}

func TestBudgetsAndBadOutputEndOneProbeEach(t *testing.T) {
	d := newProber(t, "while :; do say more; done", `while :; do echo '{"text": "x", "tokens": 60}'; done`,
		"echo Broken >&2; exit 3", "cat /dev/zero", `say '\u001b[2J'; echo '{"text": [[['`)
	require.Contains(t, d.Fail(probe("shell", "--yes", "--max-turns", "4", "--max-tokens", "100")...), "2 of 5 probes failed")
	var ends []string
	for _, r := range d.records() {
		ends = append(ends, fmt.Sprint(r.TurnsTaken, " ", r.StoppedBy, r.Error))
	}
	require.Equal(t, []string{"4 turns", "2 tokens", "0 no result event: Broken", "0 runtime error: its output is too long", "1 "}, ends)

	d.withCatalog("sleep 1000,", "sleep 1001,", "sleep 1002,", "say never,")
	require.NoError(t, os.Remove(filepath.Join(d.Home, "out.jsonl")))
	require.Contains(t, d.Fail(probe("shell", "--yes", "--timeout", "50ms")...), "the first 3 probes all failed, so the rest were not made: runtime error: timeout after 50ms")
}

func TestALiveAgentIsAskedForOnceTheFilesAreChecked(t *testing.T) {
	d := newProber(t, "say hello")
	d.writeSkill("project/ours", "dance", "Moves")
	arguments := []string{"probe", "--agent", "shell", "--queries", "../queries.csv", "--out", "../out.jsonl"}
	code, said := d.exitCode(arguments...)
	require.Equal(t, 2, code, said)
	for _, part := range []string{"5 probes of shell", "skills: 1 from " + d.project + "/ours", "skills: 2 from " + d.Home + "/catalog", "network: only meeting.test"} {
		require.Contains(t, said, part)
	}

	cmd := d.Command(arguments...)
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
	terminal, err := pty.StartWithAttrs(cmd, nil, cmd.SysProcAttr)
	require.NoError(t, err)
	defer terminal.Close()
	_, err = terminal.WriteString("n\n")
	require.NoError(t, err)
	require.ErrorAs(t, cmd.Wait(), new(*exec.ExitError))
	require.Equal(t, 1, cmd.ProcessState.ExitCode())
	require.NoFileExists(t, filepath.Join(d.Home, "out.jsonl"))

	d.outside("ln -s ../../../.gitconfig ours/dance/notes")
	code, said = d.exitCode(arguments...)
	require.NotEqual(t, 2, code)
	require.Regexp(t, `dance.*leads out of the skill`, said)
}

func TestFilesAsPeopleSaveThemAreReadOrRefused(t *testing.T) {
	d := newProber(t)
	d.WriteFile("project/.pi/skills/café/SKILL.md", "\ufeff---\r\nname: coffee\r\ndescription: >\r\n  Brews an\r\n  espresso\r\n---\r\n", 0o644)
	var utf16 []byte
	for _, r := range "\ufefftext\texpected_skill\r\nUn espresso, s'il vous plaît\tcoffee\r\n" {
		utf16 = append(utf16, byte(r), byte(r>>8))
	}
	for i, file := range []struct{ content, outcome string }{
		{"\ufefftext;expected_skill\r\n\"An espresso; \"\"short\"\",\nplease\";coffee\r\nThree pins;juggle\r\n;\r\n", "2 scored: accuracy 1.000"},
		{string(utf16), "1 scored: accuracy 1.000"},
		{`{"text": "A tune", "expected_skill": "whistle"}` + "\r\n\r\n" + `{"text": "Nothing", "expected_skill": null}`, "2 scored: accuracy 1.000"},
		{"text,expected_skill\nAn espresso,cofee\n", `"cofee"`},
		{"text,expected_skill\nAn espresso, short,coffee\n", "line 2"},
	} {
		d.WriteFile("queries.csv", file.content, 0o644)
		_, said := d.exitCode("probe", "--agent", "keyword", "--queries", "../queries.csv", "--out", fmt.Sprint("../out-", i))
		require.Contains(t, said, file.outcome)
	}
	d.WriteFile("project/.pi/skills/café/SKILL.md", "---\nname: coffee\n---\n", 0o644)
	require.Regexp(t, `café.*description`, d.Fail("probe", "--agent", "keyword", "--queries", "../queries.csv", "--out", "../out"))
}
