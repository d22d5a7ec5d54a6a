package search

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// joined draws between least and most pieces and puts them together.
func joined(least, most int, separator string, pieces ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), least, most), func(drawn []string) string {
		return strings.Join(drawn, separator)
	})
}

// drawTree fills a new directory with files. It returns them, and every path below it in order.
func drawTree(t *rapid.T, parent string, names, texts *rapid.Generator[string]) (root string, files map[string]string, paths []string) {
	files = rapid.MapOfN(names, texts, 1, 20).Draw(t, "files")
	for _, name := range slices.Collect(maps.Keys(files)) {
		paths = append(paths, name)
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			paths = append(paths, dir)
			delete(files, dir)
		}
	}
	root, err := os.MkdirTemp(parent, "")
	require.NoError(t, err)
	writeFiles(t, root, files)
	slices.Sort(paths)
	return root, files, slices.Compact(paths)
}

func TestPagesOfAnySizeMakeTheSortedWhole(t *testing.T) {
	parent := t.TempDir()
	// These names sort on both sides of a slash, and some grow as JSON.
	names := joined(1, 3, "/", "a", "a.b", "a.b-c", "a-", "a0", "b", "é", "\x01\"")
	rapid.Check(t, func(t *rapid.T) {
		root, files, paths := drawTree(t, parent, names, joined(0, 5, "\n", "hit", "miss", "\x02 hit"))
		limit := rapid.Uint32Range(1, 30).Draw(t, "limit")
		responseBytes := envelopeBytes + 2*len(root) + rapid.IntRange(300, 3000).Draw(t, "room")
		service := New(Options{ResponseBytes: uint64(responseBytes)})

		readAll := func(page func(offset uint64) (result proto.Message, items []string, more bool, err error)) (all []string) {
			for {
				result, items, more, err := page(uint64(len(all)))
				require.NoError(t, err)
				require.LessOrEqual(t, len(items), int(limit))
				require.LessOrEqual(t, len(wire.AppendJSON(nil, wire.Newest, result)), responseBytes-envelopeBytes+100)
				require.True(t, len(items) > 0 || !more && len(all) == 0, "has_more led to an empty page")
				if all = append(all, items...); !more {
					return all
				}
			}
		}
		var children, hits []string
		for _, name := range paths {
			if !strings.Contains(name, "/") {
				children = append(children, name)
			}
			for i, line := range strings.Split(files[name], "\n") {
				if strings.Contains(line, "hit") {
					hits = append(hits, fmt.Sprintf("%s:%d", name, i+1))
				}
			}
		}
		require.Equal(t, children, readAll(func(offset uint64) (proto.Message, []string, bool, error) {
			result, err := service.List(t.Context(), &eipv1.FileListParams{Path: root, Offset: offset, MaxResults: &limit})
			return result, relativePaths(result.GetEntries()), result.GetHasMore(), err
		}))
		require.Equal(t, paths, readAll(func(offset uint64) (proto.Message, []string, bool, error) {
			result, err := service.Find(t.Context(), &eipv1.FileFindParams{Root: root, Pattern: "*", Offset: offset, MaxResults: &limit})
			return result, relativePaths(result.GetEntries()), result.GetHasMore(), err
		}))
		require.Equal(t, hits, readAll(func(offset uint64) (proto.Message, []string, bool, error) {
			params := literal(root, "hit")
			params.Offset, params.MaxResults = offset, &limit
			result, err := service.Search(t.Context(), params)
			return result, places(root, result.GetMatches()), result.GetHasMore(), err
		}))
	})
}

func TestBigTreesHaveNoCeiling(t *testing.T) {
	const count = 10_050
	root := newTree(t, map[string]string{"00000": "hit"})
	for i := 1; i < count; i++ {
		require.NoError(t, os.Link(root+"/00000", fmt.Sprintf("%s/%05d", root, i)))
	}
	require.Equal(t, []string{"10049"}, find(t, &eipv1.FileFindParams{Root: root, Pattern: "*", Offset: count - 1}))
	params := literal(root, "hit")
	params.Offset, params.MaxResults = 10_000, new(uint32(2))
	require.Equal(t, []string{"10000:1", "10001:1"}, searchPlaces(t, params))
}
