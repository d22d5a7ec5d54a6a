package trail

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	denied = `{"time":"2026-01-01T09:00:00.000000Z","principal":"stdio:uid=0","session":"session-AAAAAAAAAAAA","action":"file.mkdir","target":"/a b",` +
		`"policy_result":"denied","profile":"none/inherit","outcome":"refused: mode read-only"}` + "\n"
	stopped = `{"time":"2026-01-02T09:00:00.000000Z","principal":"http:token=01234567","session":"session-BBBBBBBBBBBB","action":"shell.exec","target":"yes",` +
		`"policy_result":"allowed","profile":"restricted/deny","outcome":"contained: output limit","later":1}` + "\n"
)

func audit(log string, args ...string) (stdout, stderr string, err error) {
	var out, complaints strings.Builder
	cmd := NewCommand(func(*cobra.Command, []string) (io.Reader, error) { return nil, nil })
	cmd.SetIn(strings.NewReader(log))
	cmd.SetOut(&out)
	cmd.SetErr(&complaints)
	cmd.SetArgs(append(args, "-"))
	err = cmd.Execute()
	return out.String(), complaints.String(), err
}

func TestTable(t *testing.T) {
	stdout, stderr, err := audit(denied + stopped)
	require.NoError(t, err)
	assert.Empty(t, stderr)
	assert.Equal(t, `TIME                  PRINCIPAL            SESSION   PROFILE          ACTION      RESULT   OUTCOME                  TARGET
2026-01-01T09:00:00Z  stdio:uid=0          AAAAAAAA  none/inherit     file.mkdir  denied   refused: mode read-only  /a b
2026-01-02T09:00:00Z  http:token=01234567  BBBBBBBB  restricted/deny  shell.exec  allowed  contained: output limit  yes
`, stdout)
}

func TestFilters(t *testing.T) {
	for args, want := range map[string]string{
		"--session=AAAA":                   denied,
		"--session=session-BB":             stopped,
		"--action=file.*":                  denied,
		"--action=file.*,shell.exec":       denied + stopped,
		"--principal=http:*":               stopped,
		"--result=denied":                  denied,
		"--outcome=contained":              stopped,
		"--since=2026-01-02":               stopped,
		"--result=denied --outcome=failed": "",
	} {
		stdout, _, err := audit(denied+stopped, strings.Fields("--json "+args)...)
		require.NoError(t, err)
		assert.Equal(t, want, stdout, args)
	}
}

func TestAMisspeltFilterIsAnError(t *testing.T) {
	for arg, want := range map[string]string{
		"--result=deny": "approved, denied", "--outcome=ok": "succeeded", "--action=[": "malformed", "--since=soon": "neither an age",
	} {
		_, _, err := audit(denied, arg)
		assert.ErrorContains(t, err, want)
	}
}

func TestSinceTakesAnAge(t *testing.T) {
	now := time.Date(2026, 1, 10, 12, 0, 0, 0, time.UTC)
	for text, age := range map[string]time.Duration{"90m": 90 * time.Minute, "7d": 168 * time.Hour, "2026-01-10T12:00:00+02:00": 2 * time.Hour} {
		since, err := ParseSince(text, now)
		require.NoError(t, err)
		assert.Equal(t, age, now.Sub(since), text)
	}
}

func TestOtherLinesAreReportedAndSkipped(t *testing.T) {
	log := "\uFEFF" + denied + `{"level":"info","time":"2026-01-01T09:00:00Z","msg":"session opened"}` + "\n\n" +
		strings.Repeat("x", 3*maxLineBytes) + "\n" + strings.ReplaceAll(stopped, "\n", "\r\n") + denied[:50]
	stdout, stderr, err := audit(log, "--json")
	require.NoError(t, err)
	assert.Equal(t, denied+stopped, stdout)
	assert.Contains(t, stderr, "no audit records: 2, from line 2 on")
	assert.Contains(t, stderr, "line 6, the last, which breaks off")
}

func TestNothingInALogDrivesTheTerminal(t *testing.T) {
	log := strings.Replace(denied, "/a b", `/é\u001b[2J\n\t`+"\u009b\u202e\x7f", 1)
	table, _, err := audit(log)
	require.NoError(t, err)
	assert.Contains(t, table, `/é\x1b[2J\n\t\u009b\u202e\x7f`+"\n")

	line, _, err := audit(log, "--json")
	require.NoError(t, err)
	assert.Contains(t, line, `\u009b\u202e\u007f`)
	var r Record
	require.NoError(t, json.Unmarshal([]byte(line), &r))
	assert.Equal(t, "/é\x1b[2J\n\t\u009b\u202e\x7f", r.Target)
}
