package session

import (
	"context"
	"errors"
	"fmt"
	"os"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/link/linkpb"
)

// workerFiles are a worker's files, as transfer.Files.
type workerFiles struct{ *worker }

func (w workerFiles) OpenSource(ctx context.Context, path string) (*os.File, *eipv1.FileInfo, error) {
	var opened linkpb.SourceOpened
	file, err := w.open(ctx, &linkpb.OpenSource{Path: path}, &opened)
	return file, opened.GetInfo(), err
}

func (w workerFiles) OpenStage(ctx context.Context, handle string, params *eipv1.FileOpenWriterParams) (*os.File, uint64, error) {
	var opened linkpb.StageOpened
	file, err := w.open(ctx, &linkpb.OpenStage{Handle: handle, Params: params}, &opened)
	if err != nil {
		// The stage may exist though its descriptor never came.
		return nil, 0, errors.Join(err, w.DiscardStage(handle))
	}
	return file, opened.GetExistingBytes(), nil
}

func (w workerFiles) CommitStage(ctx context.Context, handle string) (*eipv1.FileInfo, error) {
	info := new(eipv1.FileInfo)
	return info, w.call(ctx, &linkpb.CommitStage{Handle: handle}, info)
}

func (w workerFiles) DiscardStage(handle string) error {
	ctx, cancel := context.WithTimeout(context.Background(), workerPatience)
	defer cancel()
	return w.call(ctx, &linkpb.DiscardStage{Handle: handle}, new(linkpb.Done))
}

// FinishStream has no deadline unless it aborts: work that was fed to its end may take long.
func (w workerFiles) FinishStream(handle string, abort bool) error {
	ctx := context.Background()
	if abort {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, workerPatience)
		defer cancel()
	}
	return w.call(ctx, &linkpb.FinishStream{Handle: handle, Abort: abort}, new(linkpb.Done))
}

// openStream serves every method whose result is a stream. It accepts only a pipe or a socket.
func (s *Session) openStream(ctx context.Context, method *wire.Method, params proto.Message) (proto.Message, error) {
	result, hasStream := method.NewResult().(streamResult)
	if !hasStream {
		return nil, fmt.Errorf("the result of %s has no stream", method.GetName())
	}
	// Work that has begun must be heard of, however late. A port has none, and its dial may hang.
	calling := context.WithoutCancel(ctx)
	if method.GetStream() == eipv1.Direction_BOTH {
		calling = ctx
	}
	err := s.transfers.OpenStream(ctx, method.GetStream(), func() (*eipv1.Stream, *os.File, error) {
		answer := &link.WithFile{Message: result}
		if err := s.worker.call(calling, params, answer); err != nil {
			return result.GetStream(), nil, err
		}
		if info, err := answer.File.Stat(); err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
			return result.GetStream(), nil, errors.Join(errors.New("the worker opened no stream"), answer.File.Close())
		}
		return result.GetStream(), answer.File, nil
	})
	if err != nil {
		return nil, err // result may yet be written to
	}
	return result, nil
}

type streamResult interface {
	proto.Message
	GetStream() *eipv1.Stream
}

// open accepts only a regular file: the daemon does I/O on it as root.
func (w workerFiles) open(ctx context.Context, request, result proto.Message) (*os.File, error) {
	answer := &link.WithFile{Message: result}
	if err := w.call(ctx, request, answer); err != nil {
		return nil, err
	}
	if info, err := answer.File.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = answer.File.Close()
		return nil, wire.Errorf(eipv1.ErrorType_DENIED, "only a regular file can be transferred")
	}
	return answer.File, nil
}
