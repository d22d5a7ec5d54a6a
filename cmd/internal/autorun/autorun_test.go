package autorun

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestANameIsKnownInEverySpelling(t *testing.T) {
	guard := NewGuard("/home/me/.cursor/project")
	for name, want := range map[string]string{
		"Makefile": "", "src/git/config": "", ".github/workflows/ci.yml": "", ".gitignore": "", "notes~": "", ".claude/worktrees/x/main.go": "",
		"a/.VSCode/tasks.json": "a/.VSCode", ".github/hooks/x": ".github/hooks", ".claude/worktrees/x/.envrc": ".claude/worktrees/x/.envrc",
		".mcp.jſon": ".mcp.jſon", ".proﬁle": ".proﬁle", ".g\u200dit/config": ".g\u200dit", ".envrc. .": ".envrc. .", ".envrc::$DATA": ".envrc::$DATA",
		"GIT~1/config": "GIT~1", `a\.envrc`: `a\.envrc`,
	} {
		covered, found := guard.Covers(guard.base+"/"+name, false)
		require.Equal(t, want != "", found, name)
		if found {
			require.Equal(t, guard.base+"/"+want, covered)
		}
	}
	_, found := guard.Covers("/home/me/.cursor/mcp.json", false)
	require.True(t, found)
}

func TestEveryLineOfTheListHolds(t *testing.T) {
	for line := range strings.Lines(namesText) {
		if name, isException := strings.CutPrefix(strings.TrimSpace(line), "!"); name != "" && name[0] != '#' {
			_, found := NewGuard("/").Covers("/"+name, false)
			require.Equal(t, !isException, found, name)
		}
	}
}
