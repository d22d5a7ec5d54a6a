package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALabelHasNoSecret(t *testing.T) {
	file := filepath.Join(t.TempDir(), "value")
	require.NoError(t, os.WriteFile(file, []byte("from-a-file\n"), 0o600))
	t.Setenv("BOUND", `bo"und`)
	t.Setenv("STORED_FILE", file)
	t.Setenv("OTHER_TOKEN", "not-bound-at-all")
	t.Setenv("USE_TOKEN", "true")
	spec := Spec{Secrets: []Secret{{Name: "BOUND"}, {Name: "STORED"}, {Name: "UNSET"}}}
	for label, want := range map[string]string{
		CommandLabel("curl", "-H", `Key: bo"und`):            `curl -H "Key: $BOUND"`,
		`echo bo"und from-a-file not-bound-at-all true`:      "echo $BOUND $STORED $OTHER_TOKEN true",
		"git clone https://me:p@ss@git.test/a@b http://b/ @": "git clone https://…@git.test/a@b http://b/ @",
		strings.Repeat("x", 1020) + "not-bound-at-all":       strings.Repeat("x", 1020) + "$OTH…",
		strings.Repeat("x", 1023) + "é":                      strings.Repeat("x", 1023) + "…",
	} {
		require.Equal(t, want, spec.safeLabel(label))
	}
}
