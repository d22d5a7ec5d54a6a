package outline

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAHeadEndsAtItsLimit(t *testing.T) {
	long := strings.Repeat("x", maxHeadBytes)
	root := newTree(t, map[string]string{"DOC": "fits\n" + long, "a/DOC": long})
	require.Equal(t, []string{"/DOC: fits\n", "/a/DOC: READ OUTPUT_LIMIT_EXCEEDED"}, discover(t, documentParams(root)))
}
