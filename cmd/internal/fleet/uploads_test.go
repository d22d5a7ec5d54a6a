package fleet

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/quota"
)

func TestAnOwnersUploadsPushOutOnlyItsOwn(t *testing.T) {
	u, used := Uploads{t.TempDir(), quota.Share{Parts: 1, Whole: 2}}, time.Unix(1_000_000, 0)
	putLargest := func(owner, hash string) {
		require.NoError(t, u.Put(owner, hash, strings.NewReader("")))
		require.NoError(t, os.Truncate(u.path(owner, hash), MaxUploadBytes))
		used = used.Add(time.Hour)
		require.NoError(t, os.Chtimes(u.path(owner, hash), used, used))
	}
	putLargest("bob", "oldest")
	for _, hash := range []string{"1", "2", "3", "4", "5", "6"} {
		putLargest("alice", hash)
	}
	require.True(t, u.Has("bob", "oldest"))
	require.False(t, u.Has("alice", "3"))
	require.True(t, u.Has("alice", "5"))
}
