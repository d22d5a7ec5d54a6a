package files

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/worker/internal/fsmap"
)

// copyChunkBytes is how much is copied between two looks at the context.
const copyChunkBytes = 8 << 20

// target says where and how new content is written.
type target struct {
	path       string
	mode       eipv1.WriteMode_Enum
	executable *bool  // nil leaves the execute bits alone
	newPerm    uint32 // of a file that did not exist, before the umask
	inPlace    bool   // it is granted by itself, and so cannot be replaced
}

func newTarget(path string, mode eipv1.WriteMode_Enum, executable *bool) target {
	return target{path: path, mode: mode, executable: executable, newPerm: withExecutable(0o666, executable)}
}

// inspect returns the file to be replaced, or nil if there is none. It fails if the write may not go ahead.
func (t target) inspect() (*attributes, error) {
	status, err := lstat(t.path)
	if errors.Is(err, unix.ENOENT) && (t.mode == eipv1.WriteMode_CREATE || t.mode == eipv1.WriteMode_UPSERT) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if err := requireRegular(t.path, status); err != nil {
		return nil, err
	}
	if t.mode == eipv1.WriteMode_CREATE {
		return nil, unix.EEXIST
	}
	// A rename checks only the directory's permissions, and would replace a file that is read-only or root's.
	if err := unix.Access(t.path, unix.W_OK); err != nil {
		return nil, err
	}
	if !t.inPlace && isMountPoint(unix.AT_FDCWD, t.path) {
		return nil, t.mountedError()
	}
	return readAttributes(t.path, status), nil
}

func (t target) mountedError() error {
	return wire.Errorf(eipv1.ErrorType_UNSUPPORTED,
		"cannot replace %q, which is a mount point; write to it with a command, or mount its directory instead", t.path)
}

// Stage is the next content of a file. Nothing shows at the destination before
// Commit, and then all of it does. Its owner calls Commit or Discard.
type Stage struct {
	service *Service
	target  target

	mu       sync.Mutex
	draft    *draft
	replaced *attributes  // nil for a new file
	base     *regularFile // what the content was derived from, if anything
	existing uint64       // bytes copied from base
	finished bool
}

// OpenStage prepares an upload.
func (s *Service) OpenStage(ctx context.Context, params *eipv1.FileOpenWriterParams) (*Stage, error) {
	stage, err := s.openStage(ctx, newTarget(params.GetPath(), params.GetMode(), params.Executable))
	return stage, fsmap.Error("write", params.GetPath(), err)
}

func (s *Service) openStage(ctx context.Context, t target) (*Stage, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	t.inPlace = slices.Contains(s.options.Granted, t.path)
	replaced, err := t.inspect()
	if err != nil {
		return nil, err
	}
	perm := t.newPerm
	if replaced != nil {
		perm = 0o600 // private until it is given the old file's permissions
	}
	stage := &Stage{service: s, target: t, replaced: replaced}
	beside := t.path
	if t.inPlace {
		beside = inPlaceDrafts
	}
	stage.draft, err = s.newDraft(beside, perm)
	if replaced != nil && errors.Is(err, unix.EACCES) {
		return nil, wire.Errorf(eipv1.ErrorType_DENIED,
			"cannot replace %q, as the directory %q is not writable; write to the file with a command", t.path, filepath.Dir(t.path))
	}
	if err != nil {
		return nil, err
	}
	if t.mode == eipv1.WriteMode_APPEND {
		if stage.base, err = openRegular(t.path); err == nil {
			stage.existing, err = stage.copyFrom(ctx, stage.base.File)
		}
		if err != nil {
			stage.abandon()
			return nil, err
		}
	}
	return stage, nil
}

// File returns the staged file, positioned at its end. It belongs to the Stage.
// Duplicates of it must be closed before Commit, which waits for them.
func (s *Stage) File() *os.File {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.draft.writer
}

// ExistingBytes returns how many bytes were copied into the stage for an append.
func (s *Stage) ExistingBytes() uint64 { return s.existing }

// Commit tests the write mode again and publishes the file. It ends the Stage, even if it fails.
func (s *Stage) Commit(ctx context.Context) (*eipv1.FileInfo, error) {
	defer s.abandon()
	unlock, err := s.service.locks.lock(ctx, s.target.path)
	if err != nil {
		return nil, err
	}
	defer unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.finished {
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_HANDLE, "the write to %q has already ended", s.target.path)
	}
	status, err := s.publish(ctx)
	if err != nil {
		return nil, fsmap.Error("write", s.target.path, err)
	}
	return fsmap.Info(s.target.path, status), nil
}

// Discard drops what was not committed. It may be repeated, and waits for a Commit that is publishing.
func (s *Stage) Discard() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finished = true
	if s.base != nil {
		release(s.base.File)
	}
	return fsmap.Error("delete the staged content of", s.target.path, s.draft.discard())
}

// abandon is Discard without its error, for a caller that already has a result or an error to return.
func (s *Stage) abandon() { _ = s.Discard() }

// publish is called with the destination locked.
func (s *Stage) publish(ctx context.Context) (*unix.Stat_t, error) {
	s.finished = true
	path := s.target.path
	current, err := s.target.inspect()
	switch {
	case errors.Is(err, unix.ENOENT):
		return nil, conflict("%q was removed while its new content was being written", path)
	case err != nil:
		return nil, err
	case s.base != nil && !s.base.isStill(current.status):
		if err := s.rebase(ctx); err != nil {
			return nil, err
		}
	}
	if s.target.inPlace {
		s.replaced = nil // the file keeps its own attributes
	} else if current != nil {
		s.replaced = current
	}
	status, err := s.seal(ctx)
	if err != nil {
		return nil, err
	}
	if s.target.inPlace {
		return overwrite(path, s.draft.reader, status.Size, s.target.executable)
	}
	err = s.draft.publish(path, current != nil)
	if errors.Is(err, unix.EEXIST) && s.target.mode == eipv1.WriteMode_UPSERT {
		err = s.draft.publish(path, true) // a command created it a moment ago
	}
	if errors.Is(err, unix.EBUSY) {
		return nil, s.target.mountedError()
	}
	if err != nil {
		return nil, err
	}
	if err := syncParent(path); err != nil {
		return nil, unconfirmed(path, err)
	}
	return status, nil
}

// rebase deals with a destination that changed after it was read. An append
// starts over from the new content, so that neither change is lost.
func (s *Stage) rebase(ctx context.Context) error {
	if s.target.mode != eipv1.WriteMode_APPEND {
		return conflict("%q was changed by something else meanwhile; read it again", s.target.path)
	}
	fresh, err := s.service.openStage(ctx, s.target)
	if err != nil {
		return err
	}
	defer fresh.abandon()
	if _, err := s.draft.reader.Seek(int64(s.existing), io.SeekStart); err != nil {
		return err
	}
	if _, err := fresh.copyFrom(ctx, s.draft.reader); err != nil {
		return err
	}
	s.draft, fresh.draft = fresh.draft, s.draft
	return nil
}

// seal makes the draft final and durable. It is the last chance to cancel.
func (s *Stage) seal(ctx context.Context) (*unix.Stat_t, error) {
	if err := s.draft.closeWriter(ctx); err != nil {
		return nil, err
	}
	if s.replaced != nil {
		if err := s.replaced.applyTo(s.draft.reader, s.target.executable); err != nil {
			return nil, err
		}
	}
	status, err := fstat(s.draft.reader)
	if err != nil {
		return nil, err
	}
	if err := s.service.checkSize(s.target.path, uint64(status.Size)); err != nil {
		return nil, err
	}
	if err := s.draft.reader.Sync(); err != nil {
		return nil, err
	}
	return status, ctx.Err()
}

// copyFrom appends the rest of source, inside the kernel where it can.
func (s *Stage) copyFrom(ctx context.Context, source *os.File) (uint64, error) {
	status, err := fstat(source)
	if err != nil {
		return 0, err
	}
	var copied uint64
	for ctx.Err() == nil {
		// The size refuses early; the count catches a file that grows, or one in /proc.
		if err := s.service.checkSize(s.target.path, max(copied, uint64(status.Size))); err != nil {
			return 0, err
		}
		n, err := io.CopyN(s.draft.writer, source, copyChunkBytes)
		copied += uint64(n)
		if errors.Is(err, io.EOF) {
			return copied, nil
		}
		if err != nil {
			return 0, err
		}
	}
	return 0, ctx.Err()
}

func (s *Service) checkSize(path string, size uint64) error {
	if size > s.options.FileBytes {
		return wire.Errorf(eipv1.ErrorType_QUOTA_EXCEEDED,
			"%q would have %d bytes, and max_file_bytes is %d", path, size, s.options.FileBytes)
	}
	return nil
}
