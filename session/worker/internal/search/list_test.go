package search

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func find(t *testing.T, params *eipv1.FileFindParams) []string {
	t.Helper()
	result, err := newService().Find(t.Context(), params)
	require.NoError(t, err)
	return relativePaths(result.GetEntries())
}

func TestListDescribesEntriesUnderTheRequestedPath(t *testing.T) {
	const stage = ".eip-stage-0123456789abcdef0123456789abcdef"
	root := newTree(t, map[string]string{"d/file": "abc", "d/sub/x": "", "d/.eip-stage-mine": "", "d/" + stage: "", "d/bad\xff": ""})
	require.NoError(t, os.Symlink("d", root+"/via"))
	require.NoError(t, os.Symlink("sub", root+"/d/link"))
	require.NoError(t, unix.Mkfifo(root+"/d/pipe", 0o600))

	result, err := newService().List(t.Context(), &eipv1.FileListParams{Path: root + "/via", IncludeHidden: true})
	require.NoError(t, err)
	var described []string
	for _, entry := range result.GetEntries() {
		assert.Equal(t, root+"/via/"+entry.GetRelativePath(), entry.GetInfo().GetPath())
		described = append(described, entry.GetRelativePath()+" "+entry.GetInfo().GetKind().String())
	}
	require.Equal(t, []string{".eip-stage-mine FILE", "file FILE", "link SYMLINK", "pipe OTHER", "sub DIRECTORY"}, described)
	assert.EqualValues(t, 3, result.GetEntries()[1].GetInfo().GetSizeBytes())
	assert.EqualValues(t, 1, result.GetOmittedUnrepresentableEntries())
}

func TestListOfTheFileSystemRootHasCleanPaths(t *testing.T) {
	result, err := newService().List(t.Context(), &eipv1.FileListParams{Path: "/"})
	require.NoError(t, err)
	first := result.GetEntries()[0]
	assert.Equal(t, "/"+first.GetRelativePath(), first.GetInfo().GetPath())

	directories, err := newService().ListDirectories(t.Context(), &eipv1.DirectoryListParams{Path: "/", Limit: 1})
	require.NoError(t, err)
	assert.Empty(t, directories.GetParentPath())
}

func TestRootsThatCannotBeListed(t *testing.T) {
	root := newTree(t, map[string]string{"file": ""})
	require.NoError(t, unix.Mkfifo(root+"/pipe", 0o600))
	require.NoError(t, os.Mkdir(root+"/locked", 0))
	obeyPermissions(t)
	for name, want := range map[string]eipv1.ErrorType_Enum{
		"/missing": eipv1.ErrorType_NOT_FOUND_OR_DENIED,
		"/file":    eipv1.ErrorType_DENIED, "/pipe": eipv1.ErrorType_DENIED, "/locked": eipv1.ErrorType_DENIED,
	} {
		_, err := newService().List(t.Context(), &eipv1.FileListParams{Path: root + name})
		assertType(t, want, err)
		_, err = newService().ListDirectories(t.Context(), &eipv1.DirectoryListParams{Path: root + name, Limit: 1})
		assertType(t, want, err)
	}
}

func TestFindFilters(t *testing.T) {
	root := newTree(t, map[string]string{"a.py": "", "a/b.py": "", "a/c.go": "", "d.py/e": "", ".h/f.py": ""})
	require.NoError(t, os.Symlink("a", root+"/link"))
	assert.Equal(t, []string{"a.py", "a/b.py", "d.py"}, find(t, &eipv1.FileFindParams{Root: root, Pattern: "*.py"}))
	assert.Equal(t, []string{"a.py", "d.py"}, find(t, &eipv1.FileFindParams{Root: root, Pattern: "*.py", Recursive: new(false)}))
	assert.Equal(t, []string{".h/f.py", "a.py", "a/b.py"}, find(t, &eipv1.FileFindParams{
		Root: root, Pattern: "*.py", IncludeHidden: true, Kinds: []eipv1.FileKind_Enum{eipv1.FileKind_FILE},
	}))
	assert.Empty(t, find(t, &eipv1.FileFindParams{Root: root, Pattern: "{.h,link}/*"}))
	assert.Equal(t, []string{"f.py"}, find(t, &eipv1.FileFindParams{Root: root + "/.h", Pattern: "*"}))

	_, err := newService().Find(t.Context(), &eipv1.FileFindParams{Root: root, Pattern: "a**"})
	assertInvalid(t, "pattern", "invalid_glob", err)
}

func TestFindSkipsWhatItCannotRead(t *testing.T) {
	root := newTree(t, map[string]string{"locked/x": "", "names-only/x": "", "open/x": ""})
	for name, mode := range map[string]os.FileMode{"/locked": 0, "/names-only": 0o400} {
		require.NoError(t, os.Chmod(root+name, mode))
		t.Cleanup(func() { assert.NoError(t, os.Chmod(root+name, 0o700)) })
	}
	obeyPermissions(t)
	assert.Equal(t, []string{"locked", "names-only", "open", "open/x"}, find(t, &eipv1.FileFindParams{Root: root, Pattern: "*"}))
}

func TestFindReadsNoDirectoryPastItsPage(t *testing.T) {
	root := newTree(t, map[string]string{"a": "", "b": "", "c/bad\xff": ""})
	for limit, omitted := range map[uint32]uint64{1: 0, 9: 1} {
		result, err := newService().Find(t.Context(), &eipv1.FileFindParams{Root: root, Pattern: "*", MaxResults: &limit})
		require.NoError(t, err)
		assert.Equal(t, omitted, result.GetOmittedUnrepresentableEntries())
	}
}

func TestFindHasNoDepthCeiling(t *testing.T) {
	deep := strings.Repeat("d/", 200) + "x"
	assert.Equal(t, []string{deep}, find(t, &eipv1.FileFindParams{Root: newTree(t, map[string]string{deep: ""}), Pattern: "x"}))
}

func TestListDirectoriesResolvesLinks(t *testing.T) {
	root := newTree(t, map[string]string{"d/.dot/x": "", "d/b/x": "", "d/file": "", "d/bad\xff/x": ""})
	for link, target := range map[string]string{"via": "d", "d/a": "b", "d/dangling": "none", "d/to-file": "file"} {
		require.NoError(t, os.Symlink(target, root+"/"+link))
	}
	params := &eipv1.DirectoryListParams{Path: root + "/via", Limit: 2}
	first, err := newService().ListDirectories(t.Context(), params)
	require.NoError(t, err)
	assert.Equal(t, root+"/d", first.GetPath())
	assert.Equal(t, root, first.GetParentPath())

	params.Offset = first.GetNextOffset()
	last, err := newService().ListDirectories(t.Context(), params)
	require.NoError(t, err)
	assert.Nil(t, last.NextOffset)
	var names []string
	for _, entry := range append(first.GetEntries(), last.GetEntries()...) {
		assert.Equal(t, root+"/d/"+entry.GetName(), entry.GetPath())
		names = append(names, entry.GetName())
	}
	assert.Equal(t, []string{".dot", "a", "b"}, names)
}

func TestAnItemThatFitsNoPageIsAnError(t *testing.T) {
	root := newTree(t, map[string]string{strings.Repeat("n", 200) + "/x": ""})
	service := New(Options{ResponseBytes: envelopeBytes + 300})
	_, err := service.List(t.Context(), &eipv1.FileListParams{Path: root})
	assertType(t, eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED, err)
	_, err = service.ListDirectories(t.Context(), &eipv1.DirectoryListParams{Path: root, Limit: 1})
	assertType(t, eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED, err)
}

func TestAnEndedContextGivesNoPage(t *testing.T) {
	root := newTree(t, map[string]string{"a": "x"})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := newService().Find(ctx, &eipv1.FileFindParams{Root: root, Pattern: "*"})
	require.ErrorIs(t, err, context.Canceled)
	_, err = newService().ListDirectories(ctx, &eipv1.DirectoryListParams{Path: root, Limit: 1})
	require.ErrorIs(t, err, context.Canceled)
	for _, path := range []string{root, root + "/a"} {
		_, err = newService().Search(ctx, literal(path, "x"))
		require.ErrorIs(t, err, context.Canceled)
	}
}
