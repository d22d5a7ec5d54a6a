package output

import (
	"bytes"
	"context"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

func followAll(t *testing.T, s *Stream, from uint64) (start uint64, data []byte) {
	t.Helper()
	follower, err := s.Follow(from, Drain)
	require.NoError(t, err)
	var got bytes.Buffer
	require.NoError(t, follower.Run(t.Context(), &got))
	return follower.Start(), got.Bytes()
}

// followWhatIsThere follows a stream that is still open up to its present end.
func followWhatIsThere(t *testing.T, s *Stream) {
	t.Helper()
	follower, err := s.Follow(0, Drain)
	require.NoError(t, err)
	defer follower.Close()
	for n := 1; n > 0; {
		n, err = follower.copyNext(io.Discard)
		require.NoError(t, err)
	}
}

func TestATailKeepsExactlyTheNewestBytes(t *testing.T) {
	const size, chunk = headBytes + 5*extentBytes + 7, 30_011
	data := noise(1, size)
	for name, limits := range map[string]struct{ stream, spool uint64 }{
		"below the head": {headBytes - 1, plenty}, "across extents": {extentBytes + 3, plenty}, "a full spool": {plenty, 10 * chunk},
	} {
		t.Run(name, func(t *testing.T) {
			store, meter := newStore(t, limits.stream, limits.spool)
			s, kept := store.NewStream("s", PipeTail), min(limits.stream, limits.spool)
			for at := 0; at < size; at += chunk {
				require.NoError(t, s.append(data[at:min(size, at+chunk)]))
				require.LessOrEqual(t, uint64(len(s.extents)), kept/extentBytes+2, "extents that were left behind are freed")
			}
			s.Complete()
			start, got := followAll(t, s, 0)
			require.Equal(t, size-kept, start)
			require.True(t, bytes.Equal(data[start:], got))
			require.Equal(t, start, s.Info().GetFirstOffset())
			require.False(t, s.Info().GetContentComplete())

			s.Release()
			require.True(t, meter.Take(limits.spool), "all that was charged is given back")
		})
	}
}

func TestAFollowerThatFallsBehindIsTold(t *testing.T) {
	store, _ := newStore(t, 100, plenty)
	s := store.NewStream("s", PipeTail)
	follower, err := s.Follow(0, Drain)
	require.NoError(t, err)
	for range 11 {
		require.NoError(t, s.append(make([]byte, 10)))
	}
	require.Equal(t, eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED, wire.TypeOf(follower.Run(t.Context(), io.Discard)))
	_, err = s.Follow(111, Drain)
	require.Equal(t, eipv1.ErrorType_INVALID_PARAMS, wire.TypeOf(err))

	follower, err = s.Follow(110, Drain)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	require.ErrorIs(t, follower.Run(ctx, io.Discard), context.Canceled)
}

func TestWhatEveryFollowerHasLongPassedLeavesTheSpool(t *testing.T) {
	const size = rereadBytes + 5*extentBytes
	data := noise(4, size)
	for tail, kept := range map[Tail]uint64{PipeTail: rereadBytes, NoTail: size} {
		store, meter := newStore(t, plenty, plenty)
		s := store.NewStream("s", tail)
		require.NoError(t, s.append(data))

		slow, err := s.Follow(0, Drain)
		require.NoError(t, err)
		r, w := io.Pipe()
		go func() { w.CloseWithError(slow.Run(t.Context(), w)) }()
		followWhatIsThere(t, s)
		require.EqualValues(t, size, meter.Used(), "the slow follower still needs it")

		got := make([]byte, size)
		_, err = io.ReadFull(r, got)
		require.NoError(t, err)
		require.True(t, bytes.Equal(data, got))
		s.Complete()
		_, err = io.ReadAll(r)
		require.NoError(t, err)
		require.Equal(t, kept, meter.Used())
		require.LessOrEqual(t, uint64(len(s.extents)), (kept+pipeLead)/extentBytes+2)
		start, again := followAll(t, s, 0)
		require.Equal(t, size-kept, start)
		require.True(t, bytes.Equal(data[start:], again))
		s.Release()
		require.Zero(t, meter.Used())
	}
}

func TestATailSparesNothingThatItsFollowerIsOwed(t *testing.T) {
	const size = 4 * extentBytes
	store, meter := newStore(t, plenty, plenty)
	s, plain, data := store.NewStream("s", PipeTail), store.NewStream("plain", NoTail), noise(5, size)
	s.created = time.Now().Add(time.Hour)
	require.NoError(t, s.append(data))
	require.Zero(t, s.Spare(), "its first follower may yet come")

	follower := &Follower{stream: s, offset: 1000}
	s.followers = map[*Follower]struct{}{follower: {}}
	require.EqualValues(t, 1000, s.Spare())

	clear(s.followers)
	for s.Spare() > 0 {
		s.Shorten()
	}
	require.EqualValues(t, extentBytes, meter.Used())
	s.Complete()
	_, newest := followAll(t, s, 0)
	require.True(t, bytes.Equal(data[size-extentBytes:], newest))

	require.NoError(t, plain.append(data))
	require.Zero(t, plain.Spare())
}

// startPump pumps data into s as fast as it is taken.
func startPump(t *testing.T, s *Stream, data []byte) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	go NewPump(s, r, func() { t.Error("the stream lost new bytes") }).Run()
	go func() {
		defer w.Close()
		_, err := w.Write(data)
		assert.NoError(t, err)
	}()
}

func TestAPipeWaitsForItsFirstFollowerAndThenKeepsItsPace(t *testing.T) {
	store, _ := newStore(t, 200_000, plenty)
	s, data := store.NewStream("s", PipeTail), noise(2, 4<<20)
	s.created = time.Now().Add(time.Hour)
	startPump(t, s, data)
	for heldBack := false; !heldBack; time.Sleep(time.Millisecond) {
		s.mu.Lock()
		heldBack = s.followed.happened != nil || s.complete
		s.mu.Unlock()
	}
	start, got := followAll(t, s, 0)
	require.Zero(t, start)
	require.True(t, bytes.Equal(data, got))
}

func TestAFollowedPipeGoesRoundInTheSpool(t *testing.T) {
	store, _ := newStore(t, plenty, plenty)
	s, data := store.NewStream("s", PipeTail), noise(6, 3*rereadBytes)
	follower, err := s.Follow(0, Drain)
	require.NoError(t, err)
	startPump(t, s, data)
	var got bytes.Buffer
	require.NoError(t, follower.Run(t.Context(), &got))
	require.True(t, bytes.Equal(data, got.Bytes()))
	require.Less(t, store.end, int64(rereadBytes+4*pipeLead))
	start, kept := followAll(t, s, 0)
	require.True(t, bytes.Equal(data[start:], kept))
	require.GreaterOrEqual(t, len(kept), rereadBytes)
	require.LessOrEqual(t, len(kept), rereadBytes+2*pipeLead)
}

func TestATailThatNobodyFollowsIsNotHeldForGood(t *testing.T) {
	store, _ := newStore(t, 200_000, plenty)
	s := store.NewStream("s", PipeTail)
	s.created = time.Now().Add(-firstPatience)
	startPump(t, s, noise(3, 1<<20))
	<-s.Completed()
	require.EqualValues(t, 1<<20-200_000, s.Info().GetFirstOffset())
}

func TestAFollowerHoldsItsPlaceBeforeItRuns(t *testing.T) {
	store, _ := newStore(t, plenty, plenty)
	s, data := store.NewStream("s", PipeTail), noise(7, rereadBytes+3*extentBytes)
	require.NoError(t, s.append(data))
	late, err := s.Follow(0, Drain)
	require.NoError(t, err)
	followWhatIsThere(t, s)
	s.Complete()

	var got bytes.Buffer
	require.NoError(t, late.Run(t.Context(), &got))
	require.True(t, bytes.Equal(data, got.Bytes()))
}

func TestAFollowerThatNeverRunsHoldsNothingOnceClosed(t *testing.T) {
	store, meter := newStore(t, plenty, plenty)
	s := store.NewStream("s", PipeTail)
	require.NoError(t, s.append(make([]byte, rereadBytes+extentBytes)))
	unused, err := s.Follow(0, Drain)
	require.NoError(t, err)
	unused.Close()
	followWhatIsThere(t, s)
	require.EqualValues(t, rereadBytes, meter.Used())
}

func TestFollowingAFinishedTailTakesNothingFromIt(t *testing.T) {
	store, _ := newStore(t, plenty, plenty)
	s, data := store.NewStream("s", PipeTail), noise(8, rereadBytes+3*extentBytes)
	require.NoError(t, s.append(data))
	s.Complete()
	for range 2 {
		_, got := followAll(t, s, 0)
		require.True(t, bytes.Equal(data, got))
	}
	require.True(t, s.Info().GetContentComplete())
}

func TestAFollowerThatDoesNotDrainKeepsTheWholeTail(t *testing.T) {
	const size = rereadBytes + 3*extentBytes
	store, meter := newStore(t, plenty, plenty)
	s := store.NewStream("s", PipeTail)
	require.NoError(t, s.append(make([]byte, size)))
	keeper, err := s.Follow(size, Keep)
	require.NoError(t, err)
	defer keeper.Close()
	followWhatIsThere(t, s)
	require.EqualValues(t, size, meter.Used())
}
