package wire

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A peer that goes on for a gigabyte is refused within the first few reads.
func TestAFloodIsRefusedUnread(t *testing.T) {
	const flood = 1 << 30
	for _, start := range []string{"", "X: ", filler(maxHeaders+1, 10), "Content-Length: 1073741824\r\n\r\n", "Content-Length: 18446744073709551615\r\n\r\n"} {
		rest := &io.LimitedReader{R: letters{}, N: flood}
		_, _, err := NewStream(io.MultiReader(strings.NewReader(start), rest), nil, MessageLimits{ControlBytes: 16 << 20}).ReadMessage()
		require.Error(t, err)
		require.LessOrEqual(t, flood-rest.N, int64(1<<20), "%.20q", start)
	}
}

type letters struct{}

func (letters) Read(p []byte) (int, error) { return copy(p, strings.Repeat("x", len(p))), nil }

func TestAnEnvelopeEndsAtItsLimits(t *testing.T) {
	for _, c := range []struct {
		member string
		limit  int
	}{{`"id":"`, maxIDBytes}, {`"id":1,"eip_session":"`, maxSessionBytes}} {
		_, err := ParseRequest(call(c.member + strings.Repeat("x", c.limit) + `"`))
		require.NoError(t, err)
		_, err = ParseRequest(call(c.member + strings.Repeat("x", c.limit+1) + `"`))
		require.Error(t, err)
	}
}
