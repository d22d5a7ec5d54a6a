package appserver

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace/review"
)

func FuzzRowsHideNothingAndSplitNoCharacter(f *testing.F) {
	f.Add("a\n\nb")
	f.Add("x" + strings.Repeat("世", 1000) + "\n")
	f.Add(strings.Repeat("\x80", 1000))
	f.Fuzz(func(t *testing.T, text string) {
		var joined strings.Builder
		for i, r := range rowsOfText(text) {
			if r.New != 0 && i > 0 {
				joined.WriteByte('\n')
			}
			joined.WriteString(r.Text)
			require.LessOrEqual(t, len(r.Text), rowBytes+utf8.UTFMax)
			require.True(t, utf8.ValidString(r.Text) || !utf8.ValidString(text))
		}
		require.Equal(t, strings.TrimSuffix(text, "\n"), joined.String())
	})
}

func FuzzAPathComesBackAsItWent(f *testing.F) {
	f.Add("src/a b.go")
	f.Add("caf\xe9")
	f.Fuzz(func(t *testing.T, path string) {
		sent := exactPath(strings.ReplaceAll(path, "\x00", "")) // no file's name has one
		text, err := json.Marshal(sent)
		require.NoError(t, err)
		var back exactPath
		require.NoError(t, json.Unmarshal(text, &back))
		require.Equal(t, sent, back)
	})
}

func TestADiffsRowsHaveTheNumbersOfBothSides(t *testing.T) {
	rows := rowsOfHunks([]review.Hunk{{OldStart: 4, OldLines: 2, NewStart: 7, NewLines: 2, Lines: []string{" same\n", "-old\n", "+new"}}})
	require.Equal(t, []row{
		{"@", 0, 0, "@@ -4,2 +7,2 @@"}, {" ", 4, 7, "same"}, {"-", 5, 0, "old"}, {"+", 0, 8, "new"}, {`\`, 0, 0, "No newline at end of file"},
	}, rows)
}

func TestALogKeepsItsLatestLinesAsText(t *testing.T) {
	var log setupLog
	log.say("%s", strings.Repeat("early\n", maxLogLines))
	_, err := log.Write([]byte("10%\r100%\r\n\x1b[31mred\nhalf"))
	require.NoError(t, err)
	require.Equal(t, logPart{Lines: []string{"100%", "^[[31mred"}, Next: maxLogLines + 3, Unfinished: "half"}, log.since(maxLogLines+1))
	require.Len(t, log.since(0).Lines, maxLogLines)
}

func TestABadgeIsRedWhereAFactAlarms(t *testing.T) {
	for _, spec := range []sandbox.Spec{
		{}, {Network: sandbox.NetworkNone}, {Network: sandbox.NetworkOpen}, {Home: sandbox.HomeReadOnly}, {Home: sandbox.HomeReadWrite},
		{Rules: netpolicy.Rules{PrivateHosts: []string{"db.test"}}}, {Ports: sandbox.Ports{Host: []sandbox.HostPort{{Inside: 1, Port: 1}}}},
		{Ports: sandbox.Ports{Published: []sandbox.Published{{Address: netip.MustParseAddrPort("0.0.0.0:1")}}}},
	} {
		spec.HomeDirectory = "/home/user"
		spec, err := spec.Settle()
		require.NoError(t, err)
		alarms := slices.ContainsFunc(slices.Concat(sandbox.Plan{Spec: spec}.Facts(), spec.Ports.Facts()), func(f sandbox.Fact) bool { return f.Alarming })
		first := badgesOf(spec, spec.Ports)[0]
		require.Equal(t, alarms, first.Tone == "red", "%+v", spec)
		require.Equal(t, !alarms && !spec.ReachesAll(), first.Text == "Isolated", "%+v", spec)
	}
}
