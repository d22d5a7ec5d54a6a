//go:build linux

package e2e

import (
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

func TestWhatFileCallsMakeBelongsToTheExecutionAccount(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	made := try(s.FileMkdir(s.Ctx, &eipv1.FileMkdirParams{Path: s.Path("p/q"), Parents: true})).ok(t)
	require.EqualValues(t, 2, made.GetCreatedDirectories())
	try(s.FileWriteText(s.Ctx, &eipv1.FileWriteTextParams{Path: s.Path("p/q/r.txt"), Mode: eipv1.WriteMode_CREATE})).ok(t)
	try(s.Upload(s.Ctx, strings.NewReader("x"), &eipv1.FileOpenWriterParams{Path: s.Path("p/up"), Mode: eipv1.WriteMode_CREATE})).ok(t)
	require.Equal(t, strings.Repeat(fmt.Sprintf("%d:%d\n", s.Account.UID, s.Account.GID), 4), s.Sh(t, "stat -c %u:%g p p/q p/q/r.txt p/up && rm -r p"))
}

func TestFileCallsHaveNoneOfRootsRights(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	s := harness.Open(t, harness.Config{})
	require.NoError(t, os.Mkdir(s.Path("root"), 0o755))
	secret := s.Path("root/secret")
	require.NoError(t, os.WriteFile(secret, []byte("secret"), 0o640))
	const denied = eipv1.ErrorType_DENIED
	readText(s, secret, 1).fails(t, denied)
	try(s.Download(s.Ctx, io.Discard, &eipv1.FileOpenReaderParams{Path: secret})).fails(t, denied)
	try(s.FileCopy(s.Ctx, &eipv1.FileCopyParams{Source: secret, Destination: s.Path("copy")})).fails(t, denied)
	try(s.FileWriteText(s.Ctx, &eipv1.FileWriteTextParams{Path: secret, Mode: eipv1.WriteMode_REPLACE})).fails(t, denied)
	try(s.FileOpenWriter(s.Ctx, &eipv1.FileOpenWriterParams{Path: s.Path("root/new"), Mode: eipv1.WriteMode_CREATE})).fails(t, denied)
	try(s.FileRemove(s.Ctx, &eipv1.FileRemoveParams{Path: secret, ExpectedKind: eipv1.FileKind_FILE})).fails(t, denied)
	require.Equal(t, "secret", s.Read(t, "root/secret"))
}

func readText(s *harness.Session, path string, lines uint64) outcome[*eipv1.FileReadTextResult] {
	return try(s.FileReadText(s.Ctx, &eipv1.FileReadTextParams{Path: path, LineLimit: lines, MaxLineLength: 2000}))
}

func TestAnEditKeepsLineEndings(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	for _, patch := range []string{
		"@@ -2 +2 @@\n-m=2\r\n+m=9\r\n",
		"--- a/c.ini\n+++ b/c.ini\n@@ -1,3 +1,3 @@\n k=1\n-m=2\n+m=9\n z=3\n\\ No newline at end of file\n",
	} {
		params := &eipv1.FilePatchTextParams{Path: s.Write(t, "c.ini", "k=1\r\nm=2\r\nz=3"), Patch: patch}
		require.EqualValues(t, 1, try(s.FilePatchText(s.Ctx, params)).ok(t).GetHunksApplied())
		try(s.FilePatchText(s.Ctx, params)).fails(t, eipv1.ErrorType_CONFLICT)
		require.Equal(t, "k=1\r\nm=9\r\nz=3", s.Read(t, "c.ini"))
	}
}

func TestTextIsReadInPagesOfLines(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	path := s.Write(t, "two", "one\ntwo\n")
	require.True(t, readText(s, path, 1).ok(t).GetHasMore())
	whole := readText(s, path, 2).ok(t)
	require.Equal(t, "one\ntwo\n", whole.GetText())
	require.False(t, whole.GetHasMore())

	text := strings.Repeat(strings.Repeat("x", 79)+"\n", 1000)
	require.Len(t, readText(s, s.Write(t, "long", text), 1000).ok(t).GetText(), 80_000)
	try(s.FileReadText(s.Ctx, &eipv1.FileReadTextParams{Path: path, LineLimit: 1, MaxLineLength: 80, TextByteLimit: 1})).
		fails(t, eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED)
}

func TestAPageFitsADefaultClientHoweverItIsEscaped(t *testing.T) {
	t.Parallel()
	r := harness.OpenRaw(t, harness.Config{})
	path := r.Write(t, "escapes", strings.Repeat(strings.Repeat("\x01", 999)+"\n", 2000))
	page := new(eipv1.FileReadTextResult)
	r.Must(&eipv1.FileReadTextParams{Context: r.Fresh(), Path: path, LineLimit: 2000, MaxLineLength: 1000}, page)
	require.True(t, page.GetHasMore())
	require.Positive(t, page.GetLinesRead())
}

func relativePaths(entries []*eipv1.FileEntry) (paths []string) {
	for _, entry := range entries {
		paths = append(paths, entry.GetRelativePath())
	}
	return paths
}

func TestAListIsSortedAndShowsNoStageFile(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	for _, name := range []string{"b", "a.txt", "B", ".hidden", "a"} {
		try(s.FileWriteText(s.Ctx, &eipv1.FileWriteTextParams{Path: s.Path(name), Mode: eipv1.WriteMode_UPSERT, Text: "x"})).ok(t)
	}
	listed := try(s.FileList(s.Ctx, &eipv1.FileListParams{Path: s.Workspace, IncludeHidden: true})).ok(t)
	require.Equal(t, []string{".hidden", "B", "a", "a.txt", "b"}, relativePaths(listed.GetEntries()))
}

func TestFindHonoursAnIgnoreFileWithNoRepository(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	s.Sh(t, "mkdir ignored src; touch a.py a.txt ignored/b.py src/c.py; echo ignored/ > .gitignore")
	for respect, want := range map[bool][]string{true: {"a.py", "src/c.py"}, false: {"a.py", "ignored/b.py", "src/c.py"}} {
		found := try(s.FileFind(s.Ctx, &eipv1.FileFindParams{Root: s.Workspace, Pattern: "*.py", RespectGitIgnore: respect})).ok(t)
		require.Equal(t, want, relativePaths(found.GetEntries()))
	}
}

func TestASearchGivesContextAndStopsAtItsLimitPerFile(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	path := s.Write(t, "a", "first\nbefore\nneedle\nafter\nneedle\n")
	requireSame(t, &eipv1.FileSearchResult{Matches: []*eipv1.FileSearchMatch{
		{Path: path, LineNumber: 3, Preview: "needle", Context: "before\nneedle\nafter\n", ContextStartLine: new(uint64(2))},
	}}, try(s.FileSearch(s.Ctx, &eipv1.FileSearchParams{
		Root: s.Workspace, Query: "needle", Mode: eipv1.SearchMode_LITERAL, MaxLineLength: 80, ContextLines: 1, MaxMatchesPerFile: 1,
	})).ok(t))
}

func TestEntriesAreCopiedMovedAndRemoved(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	s.Sh(t, "mkdir d; echo text > a")
	try(s.FileCopy(s.Ctx, &eipv1.FileCopyParams{Source: s.Path("a"), Destination: s.Path("d/b")})).ok(t)
	try(s.FileMove(s.Ctx, &eipv1.FileMoveParams{Source: s.Path("d"), Destination: s.Path("e")})).ok(t)
	require.Equal(t, "text\n", s.Read(t, "e/b"))

	remove := &eipv1.FileRemoveParams{Path: s.Path("e"), ExpectedKind: eipv1.FileKind_DIRECTORY, Recursive: true}
	try(s.FileRemove(s.Ctx, remove)).fails(t, eipv1.ErrorType_QUOTA_EXCEEDED)
	remove.MaxEntries = new(uint64(math.MaxUint64))
	require.EqualValues(t, 2, try(s.FileRemove(s.Ctx, remove)).ok(t).GetRemovedEntries())
	require.Equal(t, []string{"a"}, s.Names(t))
}

func TestEachFileFaultHasItsErrorType(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	s.Sh(t, `mkfifo fifo; ln -s loop loop; printf 'a\0b' > binary`)
	for path, want := range map[string]eipv1.ErrorType_Enum{
		s.Path("absent"):           eipv1.ErrorType_NOT_FOUND_OR_DENIED,
		s.Path("fifo"):             eipv1.ErrorType_DENIED,
		s.Path("binary"):           eipv1.ErrorType_UNSUPPORTED,
		s.Path("loop"):             eipv1.ErrorType_PROVIDER_UNAVAILABLE,
		s.Workspace + "/../binary": eipv1.ErrorType_INVALID_PARAMS,
	} {
		readText(s, path, 1).fails(t, want)
	}
}
