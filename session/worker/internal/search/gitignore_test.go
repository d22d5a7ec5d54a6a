package search

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func unignored(root string) *eipv1.FileFindParams {
	return &eipv1.FileFindParams{
		Root: root, Pattern: "*", RespectGitIgnore: true, IncludeHidden: true,
		Kinds: []eipv1.FileKind_Enum{eipv1.FileKind_FILE}, MaxResults: new(uint32(1000)),
	}
}

func TestIgnoreRulesAgreeWithGit(t *testing.T) {
	needProgram(t, "git")
	files := map[string]string{}
	for _, dir := range []string{"", "a/", "a/b/", "a/b/a/", "b/", "b/ab/"} {
		for _, name := range []string{"x", "x.o", "é", "x ", "#x", "!x", "[x", "*", "1", "-", "]"} {
			files[dir+name] = ""
		}
	}
	root := newTree(t, files)
	git := func(t require.TestingT, args ...string) string {
		command := exec.Command("git", args...)
		command.Dir, command.Env = root, []string{"GIT_CONFIG_NOSYSTEM=1"}
		output, err := command.Output()
		require.NoError(t, err)
		return string(output)
	}
	git(t, "init", "--template=")

	body := joined(1, 3, "/", "a", "b", "x", "*", "**", "***", "a*", "*.o", "*x*", "**x", "?", "??", "é", `\#x`, "#x", `\!x`, `x\ `, `\*`,
		"[a-b]", "[!a]", "[^x]", "[]-]", "[x", `\[x`, "[[:digit:]x]", "[[:punct:]]", "[[:none:]]", "[x-a]", `[\]]`, "[a/x]", `a\/b`, "")
	rule := rapid.Custom(func(t *rapid.T) string {
		return joined(1, 1, "", "", "", "!", "/", "!/").Draw(t, "start") + body.Draw(t, "body") +
			joined(1, 1, "", "", "", "", "/", "  ", "/ ", `\`).Draw(t, "end")
	})
	rapid.Check(t, func(t *rapid.T) {
		for _, name := range []string{".gitignore", "a/.gitignore"} {
			newline := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "newline")
			text := joined(0, 1, "", "\uFEFF").Draw(t, "BOM") + strings.Join(rapid.SliceOfN(rule, 1, 6).Draw(t, name), newline)
			writeFiles(t, root, map[string]string{name: text + joined(0, 1, "", newline).Draw(t, "last")})
		}
		want := strings.FieldsFunc(git(t, "ls-files", "-z", "--others", "--exclude-standard"), func(char rune) bool { return char == 0 })
		slices.Sort(want)
		result, err := newService().Find(t.Context(), unignored(root))
		require.NoError(t, err)
		require.Equal(t, strings.Join(want, "\n"), strings.Join(relativePaths(result.GetEntries()), "\n"))
	})
}

func TestIgnoreFilesAboveTheResolvedRootApply(t *testing.T) {
	root := newTree(t, map[string]string{
		".gitignore": "*.o\n/src/lib/gen/\nvendor/\n", "src/.gitignore": "!keep.o\n",
		"src/lib/a.c": "", "src/lib/a.o": "", "src/lib/keep.o": "", "src/lib/gen/b.c": "", "vendor/c.c": "",
	})
	link := t.TempDir() + "/link"
	require.NoError(t, os.Symlink(root+"/src/lib", link))
	assert.Equal(t, []string{"a.c", "keep.o"}, find(t, unignored(link)))
	assert.Equal(t, []string{"c.c"}, find(t, unignored(root+"/vendor")), "a root that was asked for is walked")
}

func TestUnusableIgnoreFilesAreSkipped(t *testing.T) {
	root := newTree(t, map[string]string{
		"fifo/x": "", "large/x": "", "link/x": "", "rules": "x\n", "large/.gitignore": "x\n" + strings.Repeat("#", 1<<20),
	})
	require.NoError(t, unix.Mkfifo(root+"/fifo/.gitignore", 0o600))
	require.NoError(t, os.Symlink("../rules", root+"/link/.gitignore"))
	params := unignored(root)
	params.Pattern = "x"
	assert.Equal(t, []string{"fifo/x", "large/x", "link/x"}, find(t, params))
}
