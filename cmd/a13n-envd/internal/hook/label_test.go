package hook

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALabelHasTheToolAndTheGistOfItsInput(t *testing.T) {
	for _, c := range []struct{ text, tool, input, want string }{
		{"", `"Bash"`, `{"description": "Clean up", "command": "rm -rf src\n  .git"}`, "Bash: rm -rf src .git"},
		{"", `"Write"`, `{"content": "private", "filePath": "a.go"}`, "Write: a.go"},
		{"", `"shell"`, `{"command": ["sh", "-c", "make"]}`, "shell: sh -c make"},
		{"", `"edit"`, `"{\"file_path\": \"b.go\"}"`, "edit: b.go"},
		{"", `"patch"`, `"*** plain text"`, "patch: *** plain text"},
		{"", `"odd"`, `{"command": 7, "other": "x"}`, "odd"},
		{"by hand", `{}`, `null`, "by hand"},
		{"", ``, ``, ""},
		{strings.Repeat("é", 200), ``, ``, strings.Repeat("é", 200)},
		{strings.Repeat("é", 201), ``, ``, strings.Repeat("é", 200) + "…"},
	} {
		require.Equal(t, c.want, label(c.text, []byte(c.tool), []byte(c.input)))
	}
}
