package session

import (
	"context"
	"errors"
	"os"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/link/linkpb"
)

// workerFiles implements transfer.Files by calls to a worker.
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

// FinishStream has a deadline only when it aborts: the worker may take long to process a complete stream.
func (w workerFiles) FinishStream(handle string, abort bool) error {
	ctx := context.Background()
	if abort {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, workerPatience)
		defer cancel()
	}
	return w.call(ctx, &linkpb.FinishStream{Handle: handle, Abort: abort}, new(linkpb.Done))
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
