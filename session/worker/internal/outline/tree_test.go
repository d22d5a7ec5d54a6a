package outline

import (
	"context"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func treeParams(root string) *eipv1.FileTreeParams {
	return &eipv1.FileTreeParams{
		Root: root, MaxDepth: 16, MaxEntries: 4096, MaxDirectoryCalls: 1024, MetadataByteLimit: 262144, ResultByteLimit: math.MaxUint64,
	}
}

// outlineOf returns the entries' paths, and then "…" if the tree is truncated.
func outlineOf(t *testing.T, params *eipv1.FileTreeParams) string {
	t.Helper()
	result, err := newService().Tree(t.Context(), params)
	require.NoError(t, err)
	require.LessOrEqual(t, jsonSize(result), params.GetResultByteLimit())
	var paths []string
	for _, entry := range result.GetEntries() {
		assert.Equal(t, params.GetRoot()+"/"+entry.GetRelativePath(), entry.GetInfo().GetPath())
		paths = append(paths, entry.GetRelativePath())
	}
	if result.GetTruncated() {
		paths = append(paths, "…")
	}
	return strings.Join(paths, " ")
}

func TestTreeIsBreadthFirstWithinItsBudgets(t *testing.T) {
	root := newTree(t, map[string]string{"a/deep/er": "", `a"é`: "ten bytes.", "z/child": "", ".hidden": ""})
	require.NoError(t, os.Symlink("a", root+"/link"))
	const whole = `a a"é link z a/deep z/child a/deep/er`
	const firstTwo = uint64(len(`{"kind":"directory","path":"/a"}` + "\n" + `{"kind":"file","path":"/a\"é","size":10}` + "\n"))
	type params = *eipv1.FileTreeParams
	for name, test := range map[string]struct {
		change func(params)
		want   string
	}{
		"just enough":       {func(p params) { p.MaxDepth, p.MaxEntries, p.MaxDirectoryCalls = 3, 7, 4 }, whole},
		"hidden":            {func(p params) { p.IncludeHidden = true }, ".hidden " + whole},
		"depth":             {func(p params) { p.MaxDepth = 2 }, `a a"é link z a/deep z/child …`},
		"entries":           {func(p params) { p.MaxEntries = 2 }, `a a"é …`},
		"calls":             {func(p params) { p.MaxDirectoryCalls = 2 }, `a a"é link z a/deep …`},
		"metadata":          {func(p params) { p.MetadataByteLimit, p.PathPrefixBytes = firstTwo+10, 5 }, `a a"é …`},
		"a byte less of it": {func(p params) { p.MetadataByteLimit, p.PathPrefixBytes = firstTwo+9, 5 }, "a …"},
		"endless prefix":    {func(p params) { p.PathPrefixBytes = math.MaxUint64 }, "…"},
	} {
		t.Run(name, func(t *testing.T) {
			p := treeParams(root)
			test.change(p)
			assert.Equal(t, test.want, outlineOf(t, p))
		})
	}
	t.Run("result", func(t *testing.T) {
		p, outlines := treeParams(root), map[string]bool{}
		for p.ResultByteLimit = 60; !outlines[whole]; p.ResultByteLimit += 7 {
			require.Less(t, p.GetResultByteLimit(), uint64(20_000))
			outlines[outlineOf(t, p)] = true
		}
		assert.Len(t, outlines, 8)
	})
}

func TestTreeKeepsToTheResponseLimit(t *testing.T) {
	s := New(nil, Options{ResponseBytes: envelopeBytes + 100})
	result, err := s.Tree(t.Context(), treeParams(newTree(t, map[string]string{"a": ""})))
	require.NoError(t, err)
	assert.Empty(t, result.GetEntries())
	assert.True(t, result.GetTruncated())
	assert.EqualValues(t, 1, result.GetDirectoryCalls())
}

func TestTreeSaysWhenItLeftSomethingOut(t *testing.T) {
	assert.Equal(t, "a …", outlineOf(t, treeParams(newTree(t, map[string]string{"a": "", "\xff": ""}))))

	root := newTree(t, map[string]string{"closed/a": "", "open/b": ""})
	forbid(t, root+"/closed")
	assert.Equal(t, "closed open open/b …", outlineOf(t, treeParams(root)))
}

func TestTreeFailures(t *testing.T) {
	root := newTree(t, map[string]string{"file": "", "closed/a": ""})
	forbid(t, root+"/closed")
	for name, want := range map[string]eipv1.ErrorType_Enum{
		"/gone": eipv1.ErrorType_NOT_FOUND_OR_DENIED, "/file": eipv1.ErrorType_DENIED, "/closed": eipv1.ErrorType_DENIED,
	} {
		_, err := newService().Tree(t.Context(), treeParams(root+name))
		assertType(t, want, err)
	}

	params := treeParams(root)
	params.ResultByteLimit = 1
	_, err := newService().Tree(t.Context(), params)
	assertType(t, eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED, err)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = newService().Tree(ended, treeParams(root))
	assert.ErrorIs(t, err, context.Canceled)
}
