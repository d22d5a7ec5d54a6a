package target

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// No shell is asked here, since it would run whatever a fault let through.
func FuzzQuotedWordsComeBack(f *testing.F) {
	f.Add("docker run -v 'a b':\"/c\\$\" \\\n \\~ ''")
	f.Add("it's `$x`\n")
	inDoubleQuotes := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
	f.Fuzz(func(t *testing.T, command string) {
		words, _ := splitWords(command)
		words = append(words, command)
		var single, double strings.Builder
		for _, word := range words {
			single.WriteString(" '" + strings.ReplaceAll(word, "'", `'\''`) + "'")
			double.WriteString(`"` + inDoubleQuotes.Replace(word) + "\"\t")
		}
		for _, quoted := range []string{single.String(), double.String()} {
			again, err := splitWords(quoted)
			require.NoError(t, err)
			require.Equal(t, words, again)
		}
	})
}
