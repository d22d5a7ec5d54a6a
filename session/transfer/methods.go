package transfer

import (
	"context"
	"crypto/rand"
	"os"

	"google.golang.org/protobuf/types/known/timestamppb"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// OpenReader serves file.open_reader.
func (tb *Table) OpenReader(ctx context.Context, params *eipv1.FileOpenReaderParams) (*eipv1.FileOpenReaderResult, error) {
	if err := tb.reserve(false); err != nil {
		return nil, err
	}
	file, info, err := tb.files.OpenSource(ctx, params.GetPath())
	if err != nil {
		tb.unreserve(false)
		return nil, forTransfer(err)
	}
	// Nothing past the size at open is read. So files that show no size, as in
	// /proc, are never read with the daemon's rights.
	size := min(info.GetSizeBytes(), sizeOf(file))
	start := min(params.GetByteRange().GetOffset(), size)
	t := &Transfer{handle: "reader-" + rand.Text(), file: file, start: int64(start), limit: size - start}
	if !params.GetSkipDigest() {
		t.digest = newDigest()
	}
	asked := t.limit
	if byteRange := params.GetByteRange(); byteRange != nil && byteRange.Length != nil {
		asked = byteRange.GetLength()
		t.limit = min(t.limit, asked)
	}
	if asked > tb.limits.TransferBytes {
		tb.unreserve(false)
		_ = file.Close()
		return nil, forTransfer(wire.Errorf(eipv1.ErrorType_QUOTA_EXCEEDED, "a transfer may have %d bytes: ask for a smaller range", tb.limits.TransferBytes))
	}
	if err := tb.add(t, params.GetTransferTimeoutMs()); err != nil {
		return nil, err
	}
	return &eipv1.FileOpenReaderResult{Reader: t.handle, Info: info, ExpiresAt: timestamppb.New(t.expires)}, nil
}

// sizeOf returns the size from the kernel, since the size that the worker reports is not trusted.
func sizeOf(file *os.File) uint64 {
	info, err := file.Stat()
	if err != nil {
		return 0
	}
	return uint64(info.Size())
}

// CloseReader serves file.close_reader.
func (tb *Table) CloseReader(params *eipv1.FileCloseReaderParams) (*eipv1.FileCloseReaderResult, error) {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	t, err := tb.lookup(params.GetReader(), false)
	switch {
	case err != nil:
		return nil, err
	case t.state == failed:
		return nil, t.reset.asError()
	case t.state < ended:
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_HANDLE, "the download has not reached its end")
	case t.state == ended:
		t.finish(succeeded)
	}
	return &eipv1.FileCloseReaderResult{Completion: &eipv1.ReadCompletion{ProducedBytes: t.offset, Digest: t.sum}}, nil
}

// OpenWriter serves file.open_writer.
func (tb *Table) OpenWriter(ctx context.Context, params *eipv1.FileOpenWriterParams) (*eipv1.FileOpenWriterResult, error) {
	if err := tb.reserve(true); err != nil {
		return nil, err
	}
	handle := "writer-" + rand.Text()
	file, existing, err := tb.files.OpenStage(ctx, handle, params)
	if err != nil {
		tb.unreserve(true)
		return nil, forTransfer(err)
	}
	room := tb.limits.FileBytes - min(existing, tb.limits.FileBytes)
	t := &Transfer{handle: handle, upload: true, file: file, digest: newDigest(), limit: min(room, tb.limits.TransferBytes)}
	if err := tb.add(t, params.GetTransferTimeoutMs()); err != nil {
		return nil, err
	}
	return &eipv1.FileOpenWriterResult{Writer: handle, MaxTransferBytes: t.limit, ExpiresAt: timestamppb.New(t.expires)}, nil
}

// CommitWriter serves file.commit_writer. Once begun, a commit is not cancelled.
func (tb *Table) CommitWriter(ctx context.Context, params *eipv1.FileCommitWriterParams) (*eipv1.FileCommitWriterResult, error) {
	t, err := tb.beginCommit(params)
	if err != nil {
		return nil, err
	}
	info, err := tb.files.CommitStage(context.WithoutCancel(ctx), t.handle)

	tb.mu.Lock()
	defer tb.mu.Unlock()
	if err != nil {
		t.state = ended
		_ = t.fail(Resetf(wire.ResetInternal, "its commit failed"))
		return nil, forTransfer(err)
	}
	t.finish(succeeded)
	return &eipv1.FileCommitWriterResult{Info: info, TransferredBytes: t.offset, TransferDigest: t.sum}, nil
}

func (tb *Table) beginCommit(params *eipv1.FileCommitWriterParams) (*Transfer, error) {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	t, err := tb.lookup(params.GetWriter(), true)
	switch {
	case err != nil:
		return nil, err
	case t.state == failed:
		return nil, t.reset.asError()
	case t.state != ended:
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_HANDLE, "an upload is committed once, after its end was acknowledged")
	case params.GetTransferredBytes() != t.offset || params.GetTransferDigest() != t.sum:
		_ = t.fail(Resetf(wire.ResetProtocol, "its digest did not match"))
		return nil, wire.Errorf(eipv1.ErrorType_INTEGRITY_MISMATCH, "%d bytes arrived, with SHA-256 %s; the upload is discarded", t.offset, t.sum)
	}
	t.state = committing
	return t, nil
}

// AbortWriter serves file.abort_writer. It answers once the stage file is gone.
func (tb *Table) AbortWriter(ctx context.Context, params *eipv1.FileAbortWriterParams) (*eipv1.FileAbortWriterResult, error) {
	t, status, err := tb.abort(params.GetWriter())
	if err != nil {
		return nil, err
	}
	if status == eipv1.AbortStatus_ABORTED || status == eipv1.AbortStatus_ALREADY_ABORTED {
		select {
		case <-t.discarded:
			err = t.discardErr
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return &eipv1.FileAbortWriterResult{Status: status}, err
}

func (tb *Table) abort(handle string) (*Transfer, eipv1.AbortStatus_Enum, error) {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	t, err := tb.lookup(handle, true)
	if err != nil {
		return nil, 0, err
	}
	switch t.state {
	case committing:
		return t, eipv1.AbortStatus_COMMIT_IN_PROGRESS, nil
	case succeeded:
		return t, eipv1.AbortStatus_ALREADY_COMMITTED, nil
	case failed:
		return t, eipv1.AbortStatus_ALREADY_ABORTED, nil
	default:
		_ = t.fail(Resetf(wire.ResetCancelled, "it was aborted"))
		return t, eipv1.AbortStatus_ABORTED, nil
	}
}

// forTransfer adjusts a file error's retry hint: repeating the same request would name a handle that is no longer valid.
func forTransfer(err error) error {
	switch failure := wire.AsError(err); failure.GetData().GetErrorType() {
	case eipv1.ErrorType_CONFLICT, eipv1.ErrorType_PROVIDER_UNAVAILABLE:
		return failure.WithHint(eipv1.RetryHint_AFTER_REFRESH)
	case eipv1.ErrorType_QUOTA_EXCEEDED:
		return failure.WithHint(eipv1.RetryHint_AFTER_CAPACITY)
	default:
		return err
	}
}
