package subpath

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyWholeNamesCount(t *testing.T) {
	for _, c := range []struct{ directory, path, name string }{
		{"/a", "/a", "."}, {"/a", "/a/b/c", "b/c"}, {"/", "/", "."}, {"/", "/a", "a"}, {".", "a/b", "a/b"}, {"a", "a/b", "b"},
		{"/a", "/ab", ""}, {"/a/b", "/a", ""}, {"/", "", ""}, {".", "../a", ""}, {"a", ".", ""},
	} {
		name, isWithin := Name(c.directory, c.path)
		require.Equal(t, c.name != "", isWithin, c)
		if isWithin {
			require.Equal(t, c.name, name, c)
		}
	}
}
