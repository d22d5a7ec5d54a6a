//go:build linux

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

func attach(r *harness.Raw, handle string) string {
	r.SendFrame(wire.Frame{Kind: wire.FrameAttach, Handle: handle})
	r.Expect(wire.FrameAttached, handle)
	return handle
}

func attachWriter(r *harness.Raw, name string) string {
	opened := new(eipv1.FileOpenWriterResult)
	r.Must(&eipv1.FileOpenWriterParams{Context: r.Fresh(), Path: r.Path(name), Mode: eipv1.WriteMode_UPSERT}, opened)
	return attach(r, opened.GetWriter())
}

func attachReader(r *harness.Raw, path string) string {
	opened := new(eipv1.FileOpenReaderResult)
	r.Must(&eipv1.FileOpenReaderParams{Context: r.Fresh(), Path: path}, opened)
	return attach(r, opened.GetReader())
}

func sendChunk(r *harness.Raw, writer string, offset uint64, data string) (credit wire.Frame) {
	r.SendFrame(wire.Frame{Kind: wire.FrameChunk, Handle: writer, Offset: offset, Payload: []byte(data)})
	return r.Expect(wire.FrameCredit, writer)
}

func seal(r *harness.Raw, writer string, total uint64) (ack wire.Frame) {
	r.SendFrame(wire.Frame{Kind: wire.FrameEnd, Handle: writer, Offset: total})
	return r.Expect(wire.FrameEndAck, writer)
}

func commit(r *harness.Raw, writer, data string) eipv1.ErrorType_Enum {
	return r.Try(&eipv1.FileCommitWriterParams{
		Context: r.Fresh(), Writer: writer, TransferredBytes: uint64(len(data)), TransferDigest: digest([]byte(data)),
	})
}

func abort(r *harness.Raw, writer string) eipv1.AbortStatus_Enum {
	result := new(eipv1.FileAbortWriterResult)
	r.Must(&eipv1.FileAbortWriterParams{Context: r.Fresh(), Writer: writer}, result)
	return result.GetStatus()
}

func sendReset(r *harness.Raw, handle string) {
	r.SendFrame(wire.Frame{Kind: wire.FrameReset, Handle: handle, Status: wire.ResetCancelled})
}

// requireNothingMore ends the daemon, to see all that it had left to say.
func requireNothingMore(t *testing.T, r *harness.Raw) {
	t.Helper()
	r.Must(&eipv1.FileStatParams{Context: r.Fresh(), Path: "/"}, nil)
	r.CloseStdin()
	require.Zero(t, r.ExitCode())
	require.Zero(t, r.Unclaimed())
}

func TestAnUploadIsPublishedByItsCommitAlone(t *testing.T) {
	t.Parallel()
	r := harness.OpenRaw(t, harness.Config{})
	writer := attachWriter(r, "a")
	require.EqualValues(t, 2, sendChunk(r, writer, 0, "ab").Offset)
	require.EqualValues(t, 3, sendChunk(r, writer, 2, "c").Offset)
	require.Equal(t, eipv1.ErrorType_INVALID_HANDLE, commit(r, writer, "abc"), "before END")
	require.EqualValues(t, 3, seal(r, writer, 3).Offset)
	require.NoFileExists(t, r.Path("a"))

	require.Zero(t, commit(r, writer, "abc"))
	sendReset(r, writer)
	require.Equal(t, eipv1.AbortStatus_ALREADY_COMMITTED, abort(r, writer))
	require.Equal(t, "abc", r.Read(t, "a"))
	requireNothingMore(t, r)
}

func TestAnUploadWithAnotherDigestIsDiscarded(t *testing.T) {
	t.Parallel()
	r := harness.OpenRaw(t, harness.Config{})
	writer := attachWriter(r, "a")
	seal(r, writer, sendChunk(r, writer, 0, "abc").Offset)
	require.Equal(t, eipv1.ErrorType_INTEGRITY_MISMATCH, commit(r, writer, "abd"))
	require.Empty(t, r.Names(t))
	sendReset(r, writer)
	r.Expect(wire.FrameReset, writer)
	requireNothingMore(t, r)
}

func TestAResetIsAnsweredOnceAndFreesTheSlot(t *testing.T) {
	t.Parallel()
	r := harness.OpenRaw(t, harness.Config{Limits: harness.Limits{"max_concurrent_file_transfers": 1}})
	writer := attachWriter(r, "a")
	sendChunk(r, writer, 0, "half")
	sendReset(r, writer)
	require.Equal(t, wire.ResetCancelled, r.Expect(wire.FrameReset, writer).Status)

	reader := attachReader(r, r.Write(t, "empty", ""))
	r.Expect(wire.FrameEnd, reader)
	sendReset(r, reader)
	r.Expect(wire.FrameReset, reader)

	sendReset(r, writer)
	require.Contains(t, []eipv1.AbortStatus_Enum{eipv1.AbortStatus_ABORTED, eipv1.AbortStatus_ALREADY_ABORTED}, abort(r, writer))
	require.Equal(t, []string{"empty"}, r.Names(t))
	requireNothingMore(t, r)
}

func TestAFrameOutOfStepResetsItsTransferOnly(t *testing.T) {
	t.Parallel()
	r := harness.OpenRaw(t, harness.Config{})
	for _, frame := range []wire.Frame{
		{Kind: wire.FrameChunk, Offset: 9, Payload: []byte("x")},
		{Kind: wire.FrameEnd, Offset: 9},
		{Kind: wire.FrameCredit, Offset: 2},
		{Kind: wire.FrameAttach},
	} {
		frame.Handle = attachWriter(r, "a")
		sendChunk(r, frame.Handle, 0, "ab")
		r.SendFrame(frame)
		require.Equal(t, wire.ResetProtocol, r.Expect(wire.FrameReset, frame.Handle).Status)
		// These cross the daemon's RESET, and get no second one.
		r.SendFrame(wire.Frame{Kind: wire.FrameChunk, Handle: frame.Handle, Offset: 2, Payload: []byte("c")})
		sendReset(r, frame.Handle)
	}
	requireNothingMore(t, r)
	require.Empty(t, r.Names(t))
}

func TestAFrameForNoTransferIsReset(t *testing.T) {
	t.Parallel()
	r := harness.OpenRaw(t, harness.Config{})
	r.SendFrame(wire.Frame{Kind: wire.FrameAttach, Handle: "unknown"})
	require.Equal(t, wire.ResetDenied, r.Expect(wire.FrameReset, "unknown").Status)
	r.SendFrame(wire.Frame{Kind: wire.FrameAttach, Session: "gone", Handle: "unknown"})
	reset := r.Expect(wire.FrameReset, "unknown")
	require.Equal(t, wire.ResetProtocol, reset.Status)
	require.Equal(t, "gone", reset.Session)
}

func TestADownloadStaysWithinItsCredit(t *testing.T) {
	t.Parallel()
	r := harness.OpenRaw(t, harness.Config{Limits: harness.Limits{"max_transfer_frame_bytes": 1024}})
	reader := attachReader(r, r.Write(t, "a", string(noise(64<<10))))
	var ends []uint64
	for range wire.WindowChunks {
		chunk := r.Expect(wire.FrameChunk, reader)
		require.LessOrEqual(t, chunk.Overhead()+len(chunk.Payload), 1024)
		ends = append(ends, chunk.Offset+uint64(len(chunk.Payload)))
	}
	// Stalled, it holds up neither calls nor other transfers.
	require.Equal(t, eipv1.ErrorType_INVALID_HANDLE, r.Try(&eipv1.FileCloseReaderParams{Context: r.Fresh(), Reader: reader}))
	writer := attachWriter(r, "b")
	seal(r, writer, 0)
	require.Zero(t, commit(r, writer, ""))

	r.SendFrame(wire.Frame{Kind: wire.FrameCredit, Handle: reader, Offset: ends[1]})
	require.Equal(t, ends[len(ends)-1], r.Expect(wire.FrameChunk, reader).Offset)
	r.Expect(wire.FrameChunk, reader)
	r.SendFrame(wire.Frame{Kind: wire.FrameCredit, Handle: reader, Offset: ends[2] + 1})
	require.Equal(t, wire.ResetProtocol, r.Expect(wire.FrameReset, reader).Status)
	requireNothingMore(t, r)
}

func TestAnIdleTransferExpires(t *testing.T) {
	t.Parallel()
	r := harness.OpenRaw(t, harness.Config{Limits: harness.Limits{"file_transfer_idle_ttl_ms": 2000}})
	writer := attachWriter(r, "a")
	require.Equal(t, wire.ResetExpired, r.Expect(wire.FrameReset, writer).Status)
	require.Equal(t, eipv1.ErrorType_TIMEOUT, commit(r, writer, ""))
	harness.Until(t, "the unfinished file is gone", func() bool { return len(r.Names(t)) == 0 })
}
