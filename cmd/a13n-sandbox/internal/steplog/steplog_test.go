package steplog

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
)

func TestALogIsShortAndTextFromInsideStaysText(t *testing.T) {
	now := time.Date(2030, 1, 2, 15, 4, 5, 0, time.UTC)
	var many []sandbox.Change
	for _, name := range strings.Fields("b c d e f g a/") {
		many = append(many, sandbox.Change{Path: "/workspace/" + name, Kind: sandbox.ChangeRemoved})
	}
	log := sandbox.Log{Current: 9, Traffic: sandbox.Traffic{Denied: []string{"late.test"}}, Steps: []sandbox.StepInfo{
		{Time: now, Label: "the start", Created: 3},
		{Number: 9, First: 1, Time: now, Label: "make\n  clean", Checkpoints: []string{"v 1"}, Modified: 1, Removed: 10000, Sample: many},
		{
			Number: 10, First: 10, Time: now, Label: "\x1b[2J\u202e", Undone: true, Created: 1,
			Sample:  []sandbox.Change{{Path: "/etc/x\n11  forged\xff", Kind: sandbox.ChangeCreated}},
			Traffic: sandbox.Traffic{Reached: strings.Fields("a b c d e f g h i j"), Denied: []string{"\r"}},
		},
		{Number: 11, First: 11, Time: now, Label: "[current] no", Undone: true},
	}}
	text := "\n"
	for _, line := range Lines(log, now) {
		text += line.Text + "\n"
	}
	require.Equal(t, `
  0  15:04:05  the start
1-9  15:04:05  [current] [checkpoint "v 1"] make clean
       - a/
       - b
       - c
       - d
       - e
       in all 1 modified, 10000 removed
 10  15:04:05  [undone] "\x1b[2J\u202e"
       + "/etc/x\n11  forged\xff"
       reached a b c d e f g h and 2 more
       denied "\r"
 11  15:04:05  [undone] "[current] no"
     since then
       denied late.test
`, text)
	require.Equal(t, "  0  2030-01-02 15:04:05  the start", Lines(log, now.AddDate(0, 0, 1))[0].Text)
}
