package worker

import (
	"context"
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/worker/internal/files"
	"a13n-sandbox/session/worker/internal/fsmap"
)

// The worker opens a transfer's file with the account's rights, and the daemon
// moves the bytes through the descriptor.

func openSource(_ context.Context, request *linkpb.OpenSource) (*link.WithFile, error) {
	file, info, err := files.OpenSource(request.GetPath())
	if err != nil {
		return nil, err
	}
	return &link.WithFile{Message: &linkpb.SourceOpened{Info: info}, File: file}, nil
}

// stages are the files of unfinished uploads. The daemon bounds their number.
type stages struct {
	files *files.Service

	mu       sync.Mutex
	byHandle map[string]*files.Stage
}

func newStages(service *files.Service) *stages {
	return &stages{files: service, byHandle: map[string]*files.Stage{}}
}

func (s *stages) open(ctx context.Context, request *linkpb.OpenStage) (*link.WithFile, error) {
	stage, err := s.files.OpenStage(ctx, request.GetParams())
	if err != nil {
		return nil, err
	}
	fd, err := unix.FcntlInt(stage.File().Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fsmap.Error("write", request.GetParams().GetPath(), errors.Join(err, stage.Discard()))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byHandle[request.GetHandle()] = stage
	return &link.WithFile{Message: &linkpb.StageOpened{ExistingBytes: stage.ExistingBytes()}, File: os.NewFile(uintptr(fd), "stage")}, nil
}

func (s *stages) commit(ctx context.Context, request *linkpb.CommitStage) (*eipv1.FileInfo, error) {
	stage := s.take(request.GetHandle())
	if stage == nil {
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_HANDLE, "the upload has been discarded")
	}
	return stage.Commit(ctx)
}

func (s *stages) discard(_ context.Context, request *linkpb.DiscardStage) (*linkpb.Done, error) {
	if stage := s.take(request.GetHandle()); stage != nil {
		if err := stage.Discard(); err != nil {
			return nil, wire.Errorf(eipv1.ErrorType_CLEANUP_FAILED, "cannot remove the upload's stage file: %v", err)
		}
	}
	return new(linkpb.Done), nil
}

func (s *stages) take(handle string) *files.Stage {
	s.mu.Lock()
	defer s.mu.Unlock()
	stage := s.byHandle[handle]
	delete(s.byHandle, handle)
	return stage
}

func (s *stages) discardAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for handle, stage := range s.byHandle {
		_ = stage.Discard() // the daemon has gone, so the error cannot be reported
		delete(s.byHandle, handle)
	}
}
