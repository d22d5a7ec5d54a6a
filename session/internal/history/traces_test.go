package history

import (
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func TestAWriteThroughALinkThatIsGoneIsInItsStep(t *testing.T) {
	for name, script := range map[string]string{
		"removed":            "ln kept link; echo new >link; rm link",
		"renamed, removed":   "ln kept link; mv link d/next; echo new >d/next; rm d/next",
		"replaced":           "ln kept link; echo new >link; mv other link; mv link other",
		"in a new directory": "mkdir e; ln kept e/link; echo new >e/link; rm -r e",
		"written unlinked":   "ln kept link; exec 3>>link; rm link; echo new >&3",
		"moved away":         "ln kept link; mv link AWAY; echo new >AWAY/link",
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.sh("echo old >kept; touch other; mkdir d AWAY")
			b.start(&eipv1.HistoryStartParams{LeftOut: []string{b.root + "/AWAY"}})
			b.sh(script)
			require.Equal(t, []string{"kept"}, b.changed())
			b.undo()
			require.Equal(t, "old\n", b.read("kept"))
		})
	}
}

func TestAnOrdinaryEditNeedsNoScan(t *testing.T) {
	b := newBench(t)
	b.sh("touch written replaced removed")
	b.start(&eipv1.HistoryStartParams{})
	b.sh("echo new >written; echo new >draft; mv draft replaced; rm removed; touch made")
	require.False(t, b.files.gatherSuspects(nil)[b.files.trees[0].holder])
}
