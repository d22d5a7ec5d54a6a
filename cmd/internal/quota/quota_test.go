package quota

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAClaimKeepsToEachOfItsBounds(t *testing.T) {
	var ledger Ledger
	claimOf := func(key string) *Claim {
		return ledger.Claim(Bound{Server, "", 10, "bytes"}, Bound{Key, key, Share{60, 100}.Of(10), "bytes"})
	}
	alices, bobs := claimOf("alice"), claimOf("bob")
	require.NoError(t, alices.Take(6))
	require.EqualError(t, alices.Another().Take(1), "this key's share of the server is full: it has room for 6 bytes")
	require.EqualError(t, bobs.Take(5), "the server is full: it has room for 10 bytes")
	require.NoError(t, bobs.Take(4), "what was refused has taken nothing")

	alices.Release()
	alices.Release()
	require.NoError(t, bobs.Take(2))
	bobs.Release()
	require.Empty(t, ledger.taken)
}
