package search

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func literal(root, query string) *eipv1.FileSearchParams {
	return &eipv1.FileSearchParams{Root: root, Query: query, Mode: eipv1.SearchMode_LITERAL, MaxLineLength: math.MaxUint64}
}

// places returns each match as "path:line", with the path relative to the root.
func places(root string, matches []*eipv1.FileSearchMatch) []string {
	var all []string
	for _, match := range matches {
		all = append(all, fmt.Sprintf("%s:%d", strings.TrimPrefix(match.GetPath(), root+"/"), match.GetLineNumber()))
	}
	return all
}

func searchPlaces(t *testing.T, params *eipv1.FileSearchParams) []string {
	t.Helper()
	result, err := newService().Search(t.Context(), params)
	require.NoError(t, err)
	return places(params.GetRoot(), result.GetMatches())
}

func TestSearchQuotesLinesAndTheirContext(t *testing.T) {
	params := literal(newTree(t, map[string]string{"f": "hit\r\n\nééééé\néé hit\nééé\nhit"}), "hit")
	params.ContextLines, params.MaxLineLength = 1, 4
	result, err := newService().Search(t.Context(), params)
	require.NoError(t, err)
	var quoted []string
	for _, m := range result.GetMatches() {
		quoted = append(quoted, fmt.Sprintf("%d %q %t %d %q",
			m.GetLineNumber(), m.GetPreview(), m.GetPreviewTruncated(), m.GetContextStartLine(), m.GetContext()))
	}
	assert.Equal(t, []string{
		`1 "hit\r" false 1 "hit\r\n\n"`,
		`4 "éé h" true 3 "éééé\néé h\nééé\n"`,
		`6 "hit" false 5 "ééé\nhit"`,
	}, quoted)
}

func TestMatchesPastThePerFileLimitAreNotMore(t *testing.T) {
	params := literal(newTree(t, map[string]string{"f": "a\nhit\nb\nhit\n"}), "hit")
	params.ContextLines, params.MaxMatchesPerFile, params.MaxResults = 1, 1, new(uint32(1))
	result, err := newService().Search(t.Context(), params)
	require.NoError(t, err)
	require.Len(t, result.GetMatches(), 1)
	assert.Equal(t, "a\nhit\nb\n", result.GetMatches()[0].GetContext())
	assert.False(t, result.GetHasMore())
}

func TestSearchReadsOnlyText(t *testing.T) {
	filler := strings.Repeat("filler\n", 100)
	root := newTree(t, map[string]string{
		"text": "hit", "nul": "hit\n\x00", "late-nul": "hit\n" + filler + "\x00", "latin1": "hit\n" + filler + "\xe9",
		".hidden": "hit", "bad\xff": "hit", "empty": "",
	})
	require.NoError(t, unix.Mkfifo(root+"/pipe", 0o600))
	require.NoError(t, os.Symlink("text", root+"/link"))
	result, err := newService().Search(t.Context(), literal(root, "hit"))
	require.NoError(t, err)
	assert.Equal(t, []string{"text:1"}, places(root, result.GetMatches()))
	assert.EqualValues(t, 1, result.GetOmittedUnrepresentableEntries())
}

func TestSearchOfLargeFiles(t *testing.T) {
	files := map[string]string{"huge": "hit\n" + strings.Repeat("x", sniffBytes)}
	for i, size := range []int{smallFileBytes - 1, smallFileBytes, smallFileBytes + 1, 3 * smallFileBytes} {
		files[fmt.Sprint(i)] = strings.Repeat("x", size-len("\nhit")) + "\nhit"
	}
	params := literal(newTree(t, files), "hit")
	require.NoError(t, os.Truncate(params.GetRoot()+"/huge", maxFileBytes+1))
	params.MaxFileBytes, params.MaxFiles = new(uint64(math.MaxUint64)), 4
	assert.Equal(t, []string{"0:2", "1:2", "2:2", "3:2"}, searchPlaces(t, params))
	params.MaxFileBytes, params.MaxFiles = new(uint64(smallFileBytes)), 2
	assert.Equal(t, []string{"0:2", "1:2"}, searchPlaces(t, params))
}

func TestMaxFilesFailsOnlyAPageThatNeedsMore(t *testing.T) {
	params := literal(newTree(t, map[string]string{"a": "hit\nhit\n", "b": ""}), "hit")
	params.MaxFiles = 1
	_, err := newService().Search(t.Context(), params)
	assertType(t, eipv1.ErrorType_QUOTA_EXCEEDED, err)
	params.MaxResults = new(uint32(1))
	assert.Equal(t, []string{"a:1"}, searchPlaces(t, params))
}

func TestSearchOfOneFile(t *testing.T) {
	root := newTree(t, map[string]string{"f.txt": "hit", ".gitignore": "*"})
	require.NoError(t, os.Symlink("f.txt", root+"/.link.md"))
	params := literal(root+"/.link.md", "hit")
	params.RespectGitIgnore, params.IncludePattern = true, new("*.md")
	assert.Equal(t, []string{root + "/.link.md:1"}, searchPlaces(t, params))
	params.IncludePattern = new("*.txt")
	assert.Empty(t, searchPlaces(t, params))

	assert.Equal(t, []string{"/proc/self/status:1"}, searchPlaces(t, literal("/proc/self/status", "Name:")), "its size is 0")

	require.NoError(t, os.Chmod(root+"/f.txt", 0))
	obeyPermissions(t)
	_, err := newService().Search(t.Context(), literal(root+"/f.txt", "hit"))
	assertType(t, eipv1.ErrorType_DENIED, err)
	assert.Empty(t, searchPlaces(t, literal(root, "hit")), "below the root it is skipped")
}

func TestALineThatFitsNoPageIsAnError(t *testing.T) {
	// Only as JSON is this line too large.
	params := literal(newTree(t, map[string]string{"f": "hit\nhit" + strings.Repeat("\x01", 100_000)}), "hit")
	result, err := newService().Search(t.Context(), params)
	require.NoError(t, err)
	assert.Len(t, result.GetMatches(), 1)
	assert.True(t, result.GetHasMore())

	params.Offset = 1
	_, err = newService().Search(t.Context(), params)
	assertType(t, eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED, err)
}

func TestSearchNamesTheParamAtFault(t *testing.T) {
	root := t.TempDir()
	for query, detail := range map[string]string{
		"": "empty_pattern", "(": "invalid_regex", `\w(?=a)`: "invalid_regex", `(a)\1`: "invalid_regex", `a\`: "invalid_regex",
		strings.Repeat("a", 16<<10+1):  "pattern_too_large",
		strings.Repeat("a{1000}", 200): "pattern_too_large",
		strings.Repeat(`[\S]`, 1000):   "pattern_too_large",
		strings.Repeat(`[B-字]`, 1000):  "pattern_too_large",
		strings.Repeat(`[\W]`, 1000):   "pattern_too_large",
	} {
		params := literal(root, query)
		params.Mode = eipv1.SearchMode_REGEX
		_, err := newService().Search(t.Context(), params)
		assertInvalid(t, "query", detail, err)
	}
	params := literal(root, "x")
	params.IncludePattern = new("{a}")
	_, err := newService().Search(t.Context(), params)
	assertInvalid(t, "include_pattern", "invalid_glob", err)

	require.NoError(t, unix.Mkfifo(root+"/pipe", 0o600))
	_, err = newService().Search(t.Context(), literal(root+"/pipe", "x"))
	assertInvalid(t, "root", "not_searchable", err)
	_, err = newService().Search(t.Context(), literal(root+"/missing", "x"))
	assertType(t, eipv1.ErrorType_NOT_FOUND_OR_DENIED, err)
}
