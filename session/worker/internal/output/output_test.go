package output

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/quota"
)

const plenty, previewBytes = 1 << 30, headBytes + 10

func newStore(t *testing.T, streamBytes, spoolBytes uint64) (*Store, *quota.Pool) {
	t.Helper()
	spool, err := os.Create(filepath.Join(t.TempDir(), "spool"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = spool.Close() })
	meter := quota.New(spoolBytes)
	return NewStore(spool, meter, Options{StreamBytes: streamBytes, PreviewBytes: previewBytes}), meter
}

func noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func requireHolds(t *testing.T, s *Stream, want []byte) {
	t.Helper()
	var got []byte
	for {
		page, err := s.Read(uint64(len(got)), 50_021)
		require.NoError(t, err)
		if got = append(got, page.GetData()...); len(page.GetData()) == 0 {
			break
		}
	}
	require.True(t, bytes.Equal(want, got), "%d bytes differ from the %d written", len(got), len(want))
}

func TestStreamsThatShareTheSpoolKeepTheirOwnBytes(t *testing.T) {
	for name, memory := range map[string]uint64{"whole heads": memoryBytes, "cut heads": 40_000, "no heads": 0} {
		t.Run(name, func(t *testing.T) {
			store, meter := newStore(t, plenty, plenty)
			store.memory = quota.New(memory)
			const size, chunk = headBytes + 2*extentBytes + 7, 30_011
			for round := range byte(2) {
				a, b := store.NewStream("a", NoTail), store.NewStream("b", NoTail)
				forA, forB := noise(2*round, size), noise(2*round+1, size)
				for at := 0; at < size; at += chunk {
					require.NoError(t, a.append(forA[at:min(size, at+chunk)]))
					require.NoError(t, b.append(forB[at:min(size, at+chunk)]))
				}
				requireHolds(t, a, forA)
				a.Release()
				requireHolds(t, b, forB)
				b.Release()
			}
			require.Zero(t, meter.Used())
			require.Zero(t, store.memory.Used())
			require.EqualValues(t, 6*extentBytes, store.end, "the second round uses the first one's extents")
		})
	}
}

func TestAStreamKeepsNothingAfterALoss(t *testing.T) {
	for setting, c := range map[string]struct {
		stream, spool uint64
		kept          string
	}{"max_output_bytes_per_stream": {6, plenty, "abcdef"}, "max_spool_bytes": {plenty, 6, "abcd"}} {
		t.Run(setting, func(t *testing.T) {
			store, meter := newStore(t, c.stream, c.spool)
			s := store.NewStream("s", NoTail)
			require.NoError(t, s.append([]byte("abcd")))
			require.ErrorContains(t, s.append([]byte("efg")), setting)
			require.ErrorIs(t, s.append([]byte("h")), ErrLimit)
			s.finish(nil)
			requireHolds(t, s, []byte(c.kept))
			require.EqualValues(t, len(c.kept), meter.Used())
			require.EqualValues(t, 8, s.Info().GetProducedBytes())
			require.False(t, s.Info().GetContentComplete())
		})
	}
}

func TestAFullDiskCostsOnlyWhatCouldNotBeWritten(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_RDWR, 0)
	require.NoError(t, err)
	defer full.Close()
	meter := quota.New(plenty)
	s := NewStore(full, meter, Options{StreamBytes: plenty}).NewStream("s", NoTail)
	data := noise(0, 2*headBytes)
	require.ErrorIs(t, s.append(data), unix.ENOSPC)
	requireHolds(t, s, data[:headBytes])
	require.EqualValues(t, headBytes, meter.Used())
}

// A client takes a preview that shrinks for a broken protocol.
func TestEvictionLeavesThePreview(t *testing.T) {
	store, _ := newStore(t, plenty, plenty)
	s, data := store.NewStream("s", NoTail), noise(0, 2*headBytes)
	require.NoError(t, s.append(data))
	s.finish(nil)
	s.Release()
	require.True(t, slices.Equal(data[:previewBytes], s.Info().GetPreview()))
	_, err := s.Read(0, 1)
	require.Equal(t, eipv1.ErrorType_INVALID_HANDLE, wire.TypeOf(err))
}

func TestACutTakesWhatThePipeHolds(t *testing.T) {
	for name, want := range map[string]error{"writer gone": nil, "writer stays": ErrStillOpen} {
		t.Run(name, func(t *testing.T) {
			store, _ := newStore(t, plenty, plenty)
			r, w, err := os.Pipe()
			require.NoError(t, err)
			_, err = w.WriteString("last words")
			require.NoError(t, err)
			if want == nil {
				require.NoError(t, w.Close())
			}
			s, done := store.NewStream("s", NoTail), make(chan struct{})
			pump := NewPump(s, r, func() { t.Error("bytes were lost") })
			pump.Cut()
			go func() { defer close(done); pump.Run() }()
			<-s.Completed()
			if want != nil {
				_, err = w.Write(make([]byte, 1<<20))
				require.NoError(t, err, "the writer must neither block nor get EPIPE")
				require.NoError(t, w.Close())
			}
			<-done
			require.Equal(t, want, s.Loss())
			requireHolds(t, s, []byte("last words"))
		})
	}
}
