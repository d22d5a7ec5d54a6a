package client

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"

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
		return nil, err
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
		return nil, err
	}
	committed, err := s.FileCommitWriter(ctx, &eipv1.FileCommitWriterParams{
		Writer: writer, TransferredBytes: sent.bytes, TransferDigest: sent.digest(),
	})
	return committed.GetInfo(), err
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
