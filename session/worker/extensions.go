package worker

import (
	"context"
	"io"
	"os"

	"a13n-sandbox/proto/archive"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/worker/internal/fsmap"
	"a13n-sandbox/session/worker/internal/output"
	"a13n-sandbox/session/worker/internal/overlay"
	"a13n-sandbox/session/worker/internal/watch"
)

// These serve the methods whose result is a stream.

func (s *services) followOutput(_ context.Context, params *eipv1.OutputFollowParams) (*link.WithFile, error) {
	return s.follow(params.GetReference(), params.GetStartOffset(), output.Keep)
}

func (s *services) drainOutput(_ context.Context, params *eipv1.OutputDrainParams) (*link.WithFile, error) {
	return s.follow(params.GetReference(), params.GetStartOffset(), output.Drain)
}

func (s *services) follow(reference string, start uint64, behind output.Behind) (*link.WithFile, error) {
	follower, err := s.processes.Follow(reference, start, behind)
	if err != nil {
		return nil, err
	}
	size := bulk
	if follower.Interactive() {
		size = prompt
	}
	result := &eipv1.OutputFollowResult{Stream: new(eipv1.Stream), StartOffset: follower.Start()}
	answer, err := s.streams.produce(result, result.GetStream(), size, follower.Run)
	if err != nil {
		follower.Close()
	}
	return answer, err
}

func (s *services) openInput(_ context.Context, params *eipv1.ProcessOpenInputParams) (*link.WithFile, error) {
	feed, err := s.processes.OpenInput(params)
	if err != nil {
		return nil, err
	}
	result := &eipv1.ProcessOpenInputResult{Stream: new(eipv1.Stream)}
	return s.streams.consume(result, result.GetStream(), prompt, feed)
}

func (s *services) readArchive(_ context.Context, params *eipv1.ArchiveReadParams) (*link.WithFile, error) {
	if _, err := os.Lstat(params.GetPath()); err != nil {
		return nil, fsmap.Error("read", params.GetPath(), err)
	}
	result := &eipv1.ArchiveReadResult{Stream: new(eipv1.Stream)}
	return s.streams.produce(result, result.GetStream(), bulk, func(ctx context.Context, w io.Writer) error {
		return fsmap.TreeError(archive.Pack(ctx, w, params.GetPath()))
	})
}

func (s *services) writeArchive(_ context.Context, params *eipv1.ArchiveWriteParams) (*link.WithFile, error) {
	result := &eipv1.ArchiveWriteResult{Stream: new(eipv1.Stream)}
	return s.streams.consume(result, result.GetStream(), bulk, func(ctx context.Context, r io.Reader) error {
		return fsmap.TreeError(archive.Unpack(ctx, r, params.GetPath()))
	})
}

func (s *services) exportOverlays(context.Context, *eipv1.OverlayExportParams) (*link.WithFile, error) {
	if len(s.layers) == 0 {
		return nil, errNoOverlay()
	}
	result := &eipv1.OverlayExportResult{Stream: new(eipv1.Stream)}
	return s.streams.produce(result, result.GetStream(), bulk, func(ctx context.Context, w io.Writer) error {
		return fsmap.TreeError(overlay.Export(ctx, w, s.layers))
	})
}

func (s *services) importOverlays(context.Context, *eipv1.OverlayImportParams) (*link.WithFile, error) {
	if len(s.layers) == 0 {
		return nil, errNoOverlay()
	}
	result := &eipv1.OverlayImportResult{Stream: new(eipv1.Stream)}
	return s.streams.consume(result, result.GetStream(), bulk, func(ctx context.Context, r io.Reader) error {
		return fsmap.TreeError(overlay.Import(ctx, r, s.layers))
	})
}

func errNoOverlay() error {
	return wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "the Session has no overlay: name one in the daemon's confinement")
}

func (s *services) openWatch(_ context.Context, params *eipv1.WatchOpenParams) (*link.WithFile, error) {
	w, err := watch.Open(params)
	if err != nil {
		return nil, err
	}
	result := &eipv1.WatchOpenResult{Stream: new(eipv1.Stream)}
	answer, err := s.streams.produce(result, result.GetStream(), prompt, w.Run)
	if err != nil {
		w.Close()
	}
	return answer, err
}
