package patch

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	noNewline = "\\ No newline at end of file\n"
	changeB   = "@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n"
)

func windows(s string) string { return strings.ReplaceAll(s, lf, crlf) }

var fitting = []struct{ name, text, diff, want string }{
	{"no file headers", "a\nb\nc\n", changeB, "a\nB\nc\n"},
	{"git preamble", "a\nb\nc\n", "diff --git a/f b/f\nindex 1..2 100644\n--- a/f\n+++ b/f\n" + changeB, "a\nB\nc\n"},
	{"blank lines around", "a\nb\nc\n", "\n" + changeB + "\n\n", "a\nB\nc\n"},
	{"omitted counts and a heading", "a\n", "@@ -1 +1 @@ func f()\n-a\n+b\n", "b\n"},
	{"into an empty file", "", "@@ -0,0 +1,2 @@\n+a\n+b\n", "a\nb\n"},
	{"to an empty file", "a\n", "@@ -1 +0,0 @@\n-a\n", ""},
	{"lines that look like headers", "-- a\n", "@@ -1 +1 @@\n--- a\n+++ b\n", "++ b\n"},
	{"trimmed empty context", "a\n\nb\n", "@@ -1,3 +1,3 @@\n a\n\n-b\n+B\n", "a\n\nB\n"},

	{"LF patch, CRLF file", "a\r\nb\r\nc\r\n", changeB, "a\r\nB\r\nc\r\n"},
	{"CRLF patch, CRLF file", "a\r\nb\r\nc\r\n", windows(changeB), "a\r\nB\r\nc\r\n"},
	{"CRLF patch, LF file", "a\nb\nc\n", windows(changeB), "a\nB\nc\n"},
	{"diff of CRLF files, LF file", "a\n", "@@ -1 +1 @@\n-a\r\n+b\r\n", "b\n"},
	{"mixed endings", "a\nb\r\nc\n", changeB, "a\nB\r\nc\n"},
	{"deliberate change of endings", "a\r\n", "@@ -1 +1 @@\n-a\r\n+a\n", "a\n"},
	{"insertion without context, CRLF file", "a\r\n", "@@ -1,0 +2 @@\n+b\n", "a\r\nb\r\n"},
	{"CRLF file without a final newline", "k=1\r\nm=2\r\nz=3", "@@ -1,3 +1,3 @@\n k=1\n-m=2\n+m=9\n z=3\n", "k=1\r\nm=9\r\nz=3"},

	{"mark on the patch", "a\nb\nc\n", bom + changeB, "a\nB\nc\n"},
	{"mark on the file", bom + "a\n", "@@ -1 +1,2 @@\n-a\n+b\n+c\n", bom + "b\nc\n"},
	{"mark removed", bom + "a\n", "@@ -1 +1 @@\n-" + bom + "a\n+a\n", "a\n"},

	{"final newline added", "a", "@@ -1 +1 @@\n-a\n" + noNewline + "+a\n", "a\n"},
	{"final newline removed", "a\n", "@@ -1 +1 @@\n-a\n+a\n" + noNewline, "a"},
	{"a CR before the marker is text", "a\r", "@@ -1 +1 @@\n-a\r\n" + noNewline + "+b\r\n" + noNewline, "b\r"},
	{"unless the marker has one too", "a", "@@ -1 +1 @@\n" + windows("-a\n"+noNewline+"+b\n"+noNewline), "b"},
	{"unmentioned bare end, changed", "a\nb", "@@ -2 +2 @@\n-b\n+c\n", "a\nc"},
	{"unmentioned bare end, extended", "a\r\nb", "@@ -2 +2,2 @@\n b\n+c\n", "a\r\nb\r\nc"},
	{"insertion after a bare end", "a", "@@ -1,0 +2 @@\n+b\n", "a\nb"},
	{"trimmed patch ending in context", "a\nb\nc\n", strings.TrimSpace(changeB), "a\nB\nc\n"},
	{"trimmed patch joins no lines", "a\nb\n", "@@ -1 +1 @@\n-a\n+A", "A\nb\n"},
	{"unfinished last line ends the file", "a\n", "@@ -1 +1 @@\n-a\n+A", "A"},

	{"numbers too low", "x\ny\na\nb\nc\n", changeB, "x\ny\na\nB\nc\n"},
	{"numbers past the end", "a\r\nb\r\nc", "@@ -90,2 +90,2 @@\n-b\n+B\n c\n", "a\r\nB\r\nc"},
	{"wrong new start", "a\nb\n", "@@ -2 +7 @@\n-b\n+B\n", "a\nB\n"},
	{"right numbers settle repeats", "a\na\na\n", "@@ -2 +2 @@\n-a\n+b\n", "a\nb\na\n"},
	{"only whole lines match", "xa\nax\na\n", "@@ -1 +1 @@\n-a\n+b\n", "xa\nax\nb\n"},
	{"the marker settles repeats", "a\nx\na", "@@ -1 +1 @@\n-a\n" + noNewline + "+b\n", "a\nx\nb\n"},
}

func TestApply(t *testing.T) {
	for _, test := range fitting {
		t.Run(test.name, func(t *testing.T) {
			got, hunks, err := Apply(t.Context(), test.text, test.diff)
			require.NoError(t, err)
			require.Equal(t, test.want, got)
			require.Equal(t, 1, hunks)
		})
	}
}

func TestMisfitIsAConflict(t *testing.T) {
	for _, test := range []struct{ text, diff, message string }{
		{"a\nx\nc\n", changeB, `line 2 is "x", but the patch expects "b"`},
		{"a\nb \nc\n", changeB, `line 2 is "b "`},
		{"a\nb\n", changeB, "the file ends after line 2"},
		{"a\n", "@@ -5,0 +6 @@\n+b\n", "only 1 lines"},
		{"x\na\na\n", "@@ -1 +1 @@\n-a\n+b\n", "fits at line 2 and at line 3"},
		{"x\na\nb\nb\n", "@@ -1 +1 @@\n-a\n+A\n@@ -3 +3 @@\n-b\n+B\n", "hunk 2 fits at line 3 and at line 4"},
		{"x\na\nb\n", "@@ -1 +1 @@\n-a\n+A\n@@ -2,0 +3 @@\n+c\n", "hunk 2 has no context"},
		{"a\nb\n", "@@ -1,0 +1 @@\n+c\n", "hunk 1 has no context"},
		{"a\nb\n", "@@ -2 +2 @@\n-b\n+B\n@@ -1 +1 @@\n-a\n+A\n", "before the end of the previous hunk"},
		{"a\n", "@@ -1 +1 @@\n-a\n" + noNewline + "+b\n", "the file ends with a newline"},
		{"a\nb\n", "@@ -1 +1 @@\n-a\n+A\n" + noNewline, "expects the file to end after line 1"},
	} {
		_, _, err := Apply(t.Context(), test.text, test.diff)
		require.ErrorContains(t, err, test.message)
		require.Equal(t, eipv1.ErrorType_CONFLICT, wire.TypeOf(err), test.message)
	}
}

func TestMalformedPatchIsInvalid(t *testing.T) {
	for diff, message := range map[string]string{
		"":                                       "without a hunk",
		"--- a\n+++ b\n":                         "without a hunk",
		"*** Begin Patch\n" + changeB:            `line 1 of the patch: expected a hunk header`,
		"-a\n+b\n" + changeB:                     `found "-a"`,
		"old mode 100644\n" + changeB:            "more than a change to the text",
		"--- a\n+++ b\n--- c\n" + changeB:        "a second file",
		changeB + "--- c\n+++ d\n" + changeB:     "line 6 of the patch: a second file",
		"@@ -1 +1 @@\r-a\r+b\r":                  "CR alone",
		"@@\n-a\n+b\n":                           "is not a hunk header",
		"@@ -0,1 +1 @@\n-a\n+b\n":                "is not a hunk header",
		"@@ -1,99999999999999999999 +1 @@\n":     "is not a hunk header",
		"@@ -1,2147483647 +1 @@\n-a\n+b\n":       "2147483646 old and 0 new lines short",
		"@@ -1 +1 @@\n-a\n-b\n+c\n":              "more lines than",
		"@@ -1 +1 @@\n-a\n+b\n+c\n":              `"+c" follows the lines that the header of hunk 1 counts`,
		"@@ -1 +1 @@\na\n":                       "does not start with a space",
		"@@ -1,2 +1 @@\n-a\n" + noNewline + " b": "not the last",
		"@@ -1 +1 @@\n-a\n+\x00\n":               "line 3 of the patch: a NUL",
	} {
		_, _, err := Apply(t.Context(), "a\nb\nc\n", diff)
		require.ErrorContains(t, err, message)
		require.Equal(t, eipv1.ErrorType_INVALID_PARAMS, wire.TypeOf(err), message)
	}
}

func TestApplyHonoursCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, _, err := Apply(ctx, "a\nb\nc\n", changeB)
	require.ErrorIs(t, err, context.Canceled)
}
