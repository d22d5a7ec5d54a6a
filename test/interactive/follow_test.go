//go:build linux

package interactive

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestRunPushesMoreThanIsKeptBothWays(t *testing.T) {
	overEveryCarrier(t, func(t *testing.T) {
		s, want := open(t, harness.Config{Limits: harness.Limits{"max_output_bytes_per_stream": 300_000}}), try(io.ReadAll(noise(6<<20))).ok(t)
		var got bytes.Buffer
		ended := try(s.Run(s.Ctx, client.Argv("cat"), client.Streams{Stdin: bytes.NewReader(want), Stdout: &got, Stderr: io.Discard})).ok(t)
		require.Equal(t, eipv1.Phase_EXITED, ended.GetStatus().GetPhase())
		require.Positive(t, ended.GetOutput().GetStdout().GetFirstOffset())
		require.True(t, bytes.Equal(want, got.Bytes()))

		ended = try(s.Run(s.Ctx, harness.Sh("head -c 1 >/dev/null; exit 3"), client.Streams{Stdin: noise(1 << 50)})).ok(t)
		require.EqualValues(t, 3, ended.GetStatus().GetExitCode(), "input that is not read is no error")
	})
}

func TestRunWorksWhenNoStreamIsLeft(t *testing.T) {
	t.Parallel()
	s := open(t, harness.Config{Limits: harness.Limits{"max_streams": 1}})
	watcher := try(s.Watch(s.Ctx, &eipv1.WatchOpenParams{Path: s.Workspace})).ok(t)
	try(s.WatchOpen(s.Ctx, &eipv1.WatchOpenParams{Path: s.Workspace})).fails(t, eipv1.ErrorType_BUSY)
	var got strings.Builder
	try(s.Run(s.Ctx, client.Argv("cat"), client.Streams{Stdin: strings.NewReader("by calls"), Stdout: &got})).ok(t)
	require.Equal(t, "by calls", got.String())
	require.NoError(t, watcher.Close())
	require.NoError(t, try(s.Watch(s.Ctx, &eipv1.WatchOpenParams{Path: s.Workspace})).ok(t).Close(), "closing frees a stream")
}

func TestAClientThatDropsGetsEveryByteOnce(t *testing.T) {
	t.Parallel()
	harness.Over(t, harness.Networked, func(t *testing.T) {
		proxy := new(harness.Proxy)
		server := harness.Serve(t, harness.Config{Proxy: proxy})
		s := server.Connect(t, newest).Open(t)
		// It waits halfway, so the terminal is alive at the cut however fast the daemon is.
		p := s.Spawn(t, onTerminal(harness.Sh("stty -echo; seq 1000000 | { head -c 3000000; read line </dev/tty; cat; }")))
		reference := p.GetOutput().GetStdout().GetReference()

		var got strings.Builder
		cut := sync.OnceFunc(proxy.Cut)
		offset, err := s.Follow(s.Ctx, writerFunc(func(data []byte) (int, error) {
			if got.Len() > 1_000_000 {
				cut()
			}
			return got.Write(data)
		}), reference, 0, nil)
		require.ErrorIs(t, err, client.ErrDisconnected)
		require.EqualValues(t, got.Len(), offset)

		_ = s.Daemon.Device.Close()
		again := try(server.Connect(t, newest).AttachSession(s.Ctx, s.Descriptor())).ok(t)
		listed := try(again.ProcessList(s.Ctx, &eipv1.ProcessListParams{})).ok(t).GetProcesses()
		require.Len(t, listed, 1)
		require.True(t, listed[0].GetTerminal())
		keys := again.WriteStream(s.Ctx, try(again.ProcessOpenInput(s.Ctx, &eipv1.ProcessOpenInputParams{Handle: listed[0].GetHandle()})).ok(t).GetStream())
		try(io.WriteString(keys, "\r")).ok(t)
		require.NoError(t, keys.Close())
		try(again.Follow(s.Ctx, &got, reference, offset, nil)).ok(t)
		require.True(t, seq(1_000_000, "\r\n") == got.String(), "%d bytes came", got.Len())
	})
}

func TestAReaderThatStopsSilencesNoOtherAndIsToldOfItsGap(t *testing.T) {
	overEveryCarrier(t, func(t *testing.T) {
		s := open(t, harness.Config{Limits: harness.Limits{"max_output_bytes_per_stream": 1 << 20}})
		request := harness.Sh("while :; do seq 500000; done")
		request.KeepTail = true
		p := s.Spawn(t, request)
		reference := p.GetOutput().GetStdout().GetReference()

		var (
			stopped, resume = make(chan struct{}), make(chan struct{})
			stop            = sync.OnceFunc(func() { close(stopped); <-resume })
			received, lost  uint64
			slow            = make(chan outcome[uint64], 1)
		)
		go func() {
			slow <- try(s.Follow(s.Ctx, writerFunc(func(data []byte) (int, error) {
				stop()
				received += uint64(len(data))
				return len(data), nil
			}), reference, 0, func(missing uint64) { lost += missing }))
		}()
		<-stopped

		// This is more than all the buffers between the daemon and the reader that stopped.
		ctx, enough := context.WithCancel(s.Ctx)
		defer enough()
		taken := 0
		_, err := s.Follow(ctx, writerFunc(func(data []byte) (int, error) {
			if taken += len(data); taken > 48<<20 {
				enough()
			}
			return len(data), nil
		}), reference, 0, func(uint64) {})
		require.ErrorIs(t, err, context.Canceled)
		require.Greater(t, taken, 48<<20)

		killed := try(s.ProcessKill(s.Ctx, &eipv1.ProcessKillParams{Handle: p.GetHandle()})).ok(t)
		close(resume)
		end := (<-slow).ok(t)
		require.Equal(t, killed.GetProcess().GetOutput().GetStdout().GetProducedBytes(), end)
		require.Positive(t, lost)
		require.Equal(t, end, received+lost)
		try(s.Follow(s.Ctx, io.Discard, reference, 0, nil)).fails(t, eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED)
	})
}

func TestATerminalThatNobodyReadsKeepsItsTail(t *testing.T) {
	t.Parallel()
	s := open(t, harness.Config{Limits: harness.Limits{"max_output_bytes_per_stream": 100_000}})
	p := s.Spawn(t, onTerminal(harness.Sh("seq 100000")))
	stuck := s.ReadStream(s.Ctx, try(s.OutputFollow(s.Ctx, &eipv1.OutputFollowParams{Reference: p.GetOutput().GetStdout().GetReference()})).ok(t).GetStream())
	defer stuck.Close()
	require.Equal(t, eipv1.Phase_EXITED, s.Await(t, p).GetStatus().GetPhase())

	var tail strings.Builder
	var missing uint64
	try(s.Follow(s.Ctx, &tail, p.GetOutput().GetStdout().GetReference(), 0, func(n uint64) { missing += n })).ok(t)
	require.Equal(t, 100_000, tail.Len())
	require.True(t, seq(100_000, "\r\n")[missing:] == tail.String())
}

func TestOnlyDrainingShortensARunningTail(t *testing.T) {
	const size = 24 << 20
	s := open(t, harness.Config{})
	firstKeptAfter := func(follow func(reference string) (*eipv1.OutputFollowResult, error)) uint64 {
		request := harness.Sh(fmt.Sprintf("head -c %d /dev/zero; exec sleep 600", size))
		request.KeepTail = true
		reference := s.Spawn(t, request).GetOutput().GetStdout().GetReference()
		reader := s.ReadStream(s.Ctx, try(follow(reference)).ok(t).GetStream())
		defer reader.Close()
		try(io.CopyN(io.Discard, reader, size)).ok(t)
		return try(s.OutputRead(s.Ctx, &eipv1.OutputReadParams{Reference: reference})).ok(t).GetStartOffset()
	}
	require.Zero(t, firstKeptAfter(func(reference string) (*eipv1.OutputFollowResult, error) {
		return s.OutputFollow(s.Ctx, &eipv1.OutputFollowParams{Reference: reference})
	}))
	require.EqualValues(t, size-16<<20, firstKeptAfter(func(reference string) (*eipv1.OutputFollowResult, error) {
		return s.OutputDrain(s.Ctx, &eipv1.OutputDrainParams{Reference: reference})
	}))
}
