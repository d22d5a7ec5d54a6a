package intercept

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/egress/internal/secrets"
)

// FuzzFrames holds that whatever comes in, only whole frames go out.
func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x01\x02he\x89\x00\x80\x7e\x00\x03llo"))
	f.Add([]byte("\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff"))
	relay := func(t *testing.T, frames []byte) string {
		var out bytes.Buffer
		require.Error(t, scrubFrames(bufio.NewWriter(&out), bufio.NewReader(bytes.NewReader(frames)), &secrets.Scrubber{}))
		return out.String()
	}
	f.Fuzz(func(t *testing.T, frames []byte) {
		once := relay(t, frames)
		require.Equal(t, once, relay(t, []byte(once)))
	})
}
