package files

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Had it been read, its NULs would have been the cause.
func TestAFileTooLargeToPatchIsNotRead(t *testing.T) {
	f := newFixture(t)
	path := f.put("f", "a\n", 0o644)
	require.NoError(t, os.Truncate(path, maxPatchedBytes+1))
	_, err := f.PatchText(t.Context(), &eipv1.FilePatchTextParams{Path: path, Patch: "@@ -1 +1 @@\n-a\n+b\n"})
	requireFails(t, err, eipv1.ErrorType_QUOTA_EXCEEDED, "67108864")
	require.EqualValues(t, maxPatchedBytes+1, f.stat("f").Size)
}
