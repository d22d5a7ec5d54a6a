package process

import (
	"context"
	"errors"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	maxPageBytes = 512 << 10
	// pageOverhead covers an output.read response less its page and preview.
	pageOverhead = 2 << 10
)

// ReadOutput serves output.read. A wait that runs out is an empty page, never a timeout.
func (s *Service) ReadOutput(ctx context.Context, params *eipv1.OutputReadParams) (*eipv1.OutputReadResult, error) {
	_, stream, err := s.table.stream(params.GetReference())
	if err != nil {
		return nil, err
	}
	if ms := min(params.GetWaitMs(), s.setup.GetLimits().GetWallTimeMs()); ms > 0 {
		waiting, cancel := context.WithTimeout(ctx, time.Duration(ms)*time.Millisecond)
		defer cancel()
		stream.Await(waiting, params.GetStartOffset())
	}
	if err := ctx.Err(); errors.Is(err, context.Canceled) {
		return nil, err
	}
	return stream.Read(params.GetStartOffset(), s.pageBytes())
}

// pageBytes is what fits a response beside the preview, both in base64.
func (s *Service) pageBytes() uint64 {
	limits := s.setup.GetLimits()
	room := (limits.GetResponseBytes() - min(limits.GetResponseBytes(), pageOverhead)) / 4 * 3
	return min(maxPageBytes, max(1, room-min(room, limits.GetPreviewBytes())))
}

// ReleaseOutput serves output.release.
func (s *Service) ReleaseOutput(_ context.Context, params *eipv1.OutputReleaseParams) (*eipv1.OutputReleaseResult, error) {
	c, stream, err := s.table.stream(params.GetReference())
	if err != nil {
		return nil, err
	}
	if !s.table.releaseStream(c, stream) {
		return nil, wire.Errorf(eipv1.ErrorType_CONFLICT, "the output's process is still held: release it first").WithHint(eipv1.RetryHint_AFTER_REFRESH)
	}
	return &eipv1.OutputReleaseResult{Released: true}, nil
}
