package config

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the table of settings in the docs")

func TestReferenceListsEverySetting(t *testing.T) {
	const (
		page    = "../../docs/configuration.md"
		heading = "| JSON key | Variable | Flag | Value | Default | Meaning |\n"
	)
	code := func(s string) string {
		if s == "" {
			return ""
		}
		return "`" + strings.ReplaceAll(s, "|", "`, `") + "`"
	}
	var want strings.Builder
	want.WriteString("|---|---|---|---|---|---|\n")
	for _, s := range newDraft(Connect).table {
		fmt.Fprintf(&want, "| %s | %s | %s | %s | %s | %s |\n",
			code(s.key), code(s.variable), code(s.flagName()), code(s.bind.placeholder), s.shownDefault(), s.help)
	}
	content, err := os.ReadFile(page)
	require.NoError(t, err)
	prose, got, found := strings.Cut(string(content), heading)
	require.True(t, found)
	if *update {
		require.NoError(t, os.WriteFile(page, []byte(prose+heading+want.String()), 0o600))
		return
	}
	require.Equal(t, want.String(), got, "run: go test ./daemon/config -update")
}

func TestUsageListsEveryFlagAndVariable(t *testing.T) {
	usage := Usage(Serve) + Usage(Connect)
	for _, s := range newDraft(Connect).table {
		if s.flag != "" {
			assert.Contains(t, usage, s.flagName()+" ")
		}
		if s.variable != "" {
			assert.Contains(t, usage, s.variableName()+"=")
		}
	}
	assert.Contains(t, usage, "--log-level debug|info|warn|error, A13N_ENVD_LOG_LEVEL=")
	assert.Contains(t, usage, "(default: info)")
}

func TestSettingsShareNoNameOrField(t *testing.T) {
	seen := map[any]bool{}
	for _, s := range newDraft(Connect).table {
		assert.NotEmpty(t, s.help)
		for _, name := range []any{s.key, s.variableName(), s.flagName(), s.bind.target} {
			assert.False(t, name != "" && seen[name], "%v", name)
			seen[name] = true
		}
	}
}
