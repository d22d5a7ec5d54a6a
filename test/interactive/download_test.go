//go:build linux

package interactive

import (
	"bytes"
	"context"
	"io"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

// hugeFile is more than the buffers between a daemon and its Host hold.
func hugeFile(t *testing.T, s *harness.Session) *eipv1.FileOpenReaderParams {
	path := s.Write(t, "huge", "")
	require.NoError(t, os.Truncate(path, 128<<20))
	return &eipv1.FileOpenReaderParams{Path: path, SkipDigest: true}
}

// atFirstBytes returns a bottomless writer that runs do once.
func atFirstBytes(do func() error) io.Writer {
	do = sync.OnceValue(do)
	return writerFunc(func(data []byte) (int, error) { return len(data), do() })
}

func TestAnUnhashedDownloadOverHTTPFailsWhenItsFileShrinks(t *testing.T) {
	t.Parallel()
	s := open(t, harness.Config{Carrier: harness.HTTP})
	source := hugeFile(t, s)
	_, err := s.Download(s.Ctx, atFirstBytes(func() error { return os.Truncate(source.GetPath(), 100<<20) }), source)
	require.ErrorIs(t, err, client.ErrDisconnected)
}

func TestAnUnhashedDownloadThatIsAbandonedFreesItsSlot(t *testing.T) {
	overEveryCarrier(t, func(t *testing.T) {
		s := open(t, harness.Config{Limits: harness.Limits{"max_concurrent_file_transfers": 1}})
		source := hugeFile(t, s)
		for range 2 {
			ctx, stop := context.WithCancel(s.Ctx)
			_, err := s.Download(ctx, atFirstBytes(func() error { stop(); return nil }), source)
			require.ErrorIs(t, err, context.Canceled)
		}
	})
}

// A Host that counts the bytes closes the reader as soon as it has the last.
func TestAnUnhashedDownloadHasEndedWhenItsLastByteArrives(t *testing.T) {
	t.Parallel()
	s := open(t, harness.Config{Carrier: harness.HTTP})
	data := try(io.ReadAll(noise(1 << 20))).ok(t)
	source := &eipv1.FileOpenReaderParams{Path: s.Write(t, "a", string(data)), SkipDigest: true}
	for range 50 {
		var got bytes.Buffer
		try(s.Download(s.Ctx, &got, source)).ok(t)
		require.True(t, bytes.Equal(data, got.Bytes()))
	}
}
