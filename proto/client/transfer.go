package client

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
	"strings"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// Download copies a file, or a range of it, to w, and checks the daemon's
// count and digest. Under extensions, skip_digest leaves only the count. After
// an error, whatever w got is not to be trusted.
func (s *Session) Download(ctx context.Context, w io.Writer, source *eipv1.FileOpenReaderParams) (*eipv1.FileInfo, error) {
	opened, err := s.FileOpenReader(ctx, source)
	if err != nil {
		return nil, err
	}
	received := new(tally)
	if !source.GetSkipDigest() || !s.route.dialect.Extensions {
		received.hash = sha256.New()
	}
	if err := s.device.transport.download(ctx, s.route, opened.GetReader(), io.MultiWriter(received, w)); err != nil {
		return nil, s.explain(ctx, err, &eipv1.FileCloseReaderParams{Reader: opened.GetReader()})
	}
	// Closing frees the transfer's slot, so it is done even if ctx has just ended.
	closing, giveUp := outlasting(ctx)
	defer giveUp()
	closed, err := s.FileCloseReader(closing, &eipv1.FileCloseReaderParams{Reader: opened.GetReader()})
	if err != nil {
		return nil, err
	}
	switch sent := closed.GetCompletion(); {
	case sent.GetProducedBytes() != received.bytes:
		return nil, wire.Errorf(eipv1.ErrorType_INTEGRITY_MISMATCH, "the daemon sent %d bytes, but %d arrived", sent.GetProducedBytes(), received.bytes)
	case sent.GetDigest() != received.digest():
		return nil, wire.Errorf(eipv1.ErrorType_INTEGRITY_MISMATCH, "the daemon sent bytes with SHA-256 %q, but those that arrived have %q", sent.GetDigest(), received.digest())
	}
	return opened.GetInfo(), nil
}

// Upload writes all of r to a file, which appears whole or not at all.
// The end of ctx does not interrupt a Read of r.
func (s *Session) Upload(ctx context.Context, r io.Reader, destination *eipv1.FileOpenWriterParams) (*eipv1.FileInfo, error) {
	opened, err := s.FileOpenWriter(ctx, destination)
	if err != nil {
		return nil, err
	}
	info, err := s.fill(ctx, opened.GetWriter(), r)
	if err != nil {
		ctx, cancel := afterwards(ctx)
		defer cancel()
		// Failing that, the writer expires by itself.
		_, _ = s.FileAbortWriter(ctx, &eipv1.FileAbortWriterParams{Writer: opened.GetWriter()})
	}
	return info, err
}

func (s *Session) fill(ctx context.Context, writer string, r io.Reader) (*eipv1.FileInfo, error) {
	sent := &tally{hash: sha256.New()}
	if err := s.device.transport.upload(ctx, s.route, writer, io.TeeReader(r, sent)); err != nil {
		noContent := strings.Repeat("0", 2*sha256.Size)
		return nil, s.explain(ctx, err, &eipv1.FileCommitWriterParams{Writer: writer, TransferDigest: noContent})
	}
	committed, err := s.FileCommitWriter(ctx, &eipv1.FileCommitWriterParams{
		Writer: writer, TransferredBytes: sent.bytes, TransferDigest: sent.digest(),
	})
	return committed.GetInfo(), err
}

// explain asks why the daemon reset a transfer, such as for a full disk. A reset
// has only a code, but the call that would have ended the transfer is told the cause.
func (s *Session) explain(ctx context.Context, reset error, ending proto.Message) error {
	kind := wire.TypeOf(reset)
	if kind != eipv1.ErrorType_PROVIDER_UNAVAILABLE && kind != eipv1.ErrorType_QUOTA_EXCEEDED {
		return reset
	}
	ctx, cancel := afterwards(ctx)
	defer cancel()
	if cause := s.call(ctx, ending, wire.MethodOf(ending).NewResult()); wire.TypeOf(cause) == kind {
		return cause
	}
	return reset
}

// A tally counts and hashes what is written to it.
type tally struct {
	bytes uint64
	hash  hash.Hash // nil only counts
}

func (t *tally) Write(p []byte) (int, error) {
	t.bytes += uint64(len(p))
	if t.hash == nil {
		return len(p), nil
	}
	return t.hash.Write(p)
}

func (t *tally) digest() string {
	if t.hash == nil {
		return ""
	}
	return hex.EncodeToString(t.hash.Sum(nil))
}
