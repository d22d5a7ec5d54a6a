package handoff

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func never() bool { return false }

func TestNoRingIsLost(t *testing.T) {
	var wakers Wakers
	defer wakers.Close()
	type side struct {
		turns chan int
		waker *Waker
	}
	const rallies = 20_000
	play := func(us, them side) {
		for turn := 0; turn < rallies; {
			us.waker.Wait(context.Background(), func() bool { return len(us.turns) > 0 })
			turn = <-us.turns
			them.turns <- turn + 1
			them.waker.Wake()
		}
	}
	a, b := side{make(chan int, 1), wakers.Get()}, side{make(chan int, 1), wakers.Get()}
	a.turns <- 0
	var players sync.WaitGroup
	players.Go(func() { play(a, b) })
	play(b, a)
	players.Wait()
	require.Equal(t, rallies+2, <-a.turns)
}

func TestAWaitEndsWithItsContextOrItsWakers(t *testing.T) {
	var wakers Wakers
	ctx, cancel := context.WithCancel(t.Context())
	wakers.Get().Wait(ctx, func() bool {
		go cancel()
		return false
	})
	var closing sync.WaitGroup
	wakers.Get().Wait(t.Context(), func() bool {
		closing.Go(wakers.Close)
		return false
	})
	closing.Wait()
	require.Nil(t, wakers.Get())
	wakers.Get().Wait(t.Context(), never)
}

func TestWakersAreBoundedAndReused(t *testing.T) {
	var wakers Wakers
	defer wakers.Close()
	first := wakers.Get()
	for range maxWakers - 1 {
		wakers.Get()
	}
	require.Nil(t, wakers.Get())
	wakers.Put(first)
	require.True(t, first == wakers.Get())
}

func TestNoJobWaitsForAnother(t *testing.T) {
	const jobs, rounds = 3 * maxWakers, 50
	var (
		runner Runner
		done   atomic.Int32
	)
	for range rounds {
		var begun sync.WaitGroup
		begun.Add(jobs)
		for range jobs {
			runner.Go(func() {
				begun.Done()
				begun.Wait()
				done.Add(1)
			})
		}
		begun.Wait()
	}
	runner.Close()
	require.EqualValues(t, jobs*rounds, done.Load())
}

func pipe(t *testing.T) (r, w *File) {
	t.Helper()
	rawR, rawW, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = rawR.Close(), rawW.Close() })
	return NewFile(rawR), NewFile(rawW)
}

func TestAFileCarriesWritesOfEverySize(t *testing.T) {
	r, w := pipe(t)
	var parts [][]byte
	for i, size := range []int{0, 1, 4097, smallBytes, smallBytes - 1, smallBytes + 1, 1 << 20} {
		for range 8 { // enough to fill the pipe, so that some go in part
			parts = append(parts, bytes.Repeat([]byte{byte(i), byte(len(parts))}, size)[:size])
		}
	}
	go func() {
		defer w.Close()
		for _, part := range parts {
			n, err := w.Write(part)
			assert.NoError(t, err)
			assert.Equal(t, len(part), n)
		}
	}()
	got, err := io.ReadAll(r)
	require.NoError(t, err)
	require.True(t, bytes.Equal(bytes.Join(parts, nil), got))
}

func TestAFileFailsAsAnyOther(t *testing.T) {
	r, w := pipe(t)
	require.NoError(t, r.SetReadDeadline(time.Now()))
	_, err := r.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.NoError(t, r.Close())
	_, err = r.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrClosed)
	_, err = w.Write([]byte("x"))
	require.ErrorIs(t, err, syscall.EPIPE)
}

func TestCallsThatCouldBlockAreLeftToTheRuntime(t *testing.T) {
	onDisk, err := os.OpenFile(filepath.Join(t.TempDir(), "file"), os.O_CREATE|os.O_RDWR|syscall.O_NONBLOCK, 0o600)
	require.NoError(t, err)
	defer onDisk.Close()
	require.Nil(t, NewFile(onDisk).raw)

	r, _ := pipe(t)
	require.NoError(t, syscall.SetNonblock(int(r.Fd()), false))
	require.Nil(t, NewFile(r.File).raw)
}
