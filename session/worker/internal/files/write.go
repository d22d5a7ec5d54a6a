package files

import (
	"context"
	"io"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/worker/internal/fsmap"
	"a13n-sandbox/session/worker/internal/patch"
)

// maxPatchedBytes bounds the file that a patch edits, which is held in memory.
const maxPatchedBytes = 64 << 20

// WriteText stores text as it is given.
func (s *Service) WriteText(ctx context.Context, params *eipv1.FileWriteTextParams) (*eipv1.FileWriteTextResult, error) {
	path, text := params.GetPath(), params.GetText()
	status, err := s.writeText(ctx, newTarget(path, params.GetMode(), params.Executable), text)
	if err != nil {
		return nil, fsmap.Error("write", path, err)
	}
	return &eipv1.FileWriteTextResult{Info: fsmap.Info(path, status), BytesWritten: uint64(len(text))}, nil
}

func (s *Service) writeText(ctx context.Context, t target, text string) (*unix.Stat_t, error) {
	if i := strings.IndexByte(text, 0); i >= 0 {
		return nil, wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "the text has a NUL at byte %d; use a binary transfer", i)
	}
	unlock, err := s.locks.lock(ctx, t.path)
	if err != nil {
		return nil, err
	}
	defer unlock()
	stage, err := s.openStage(ctx, t)
	if err != nil {
		return nil, err
	}
	defer stage.abandon()
	if stage.existing > 0 {
		if err := requireText(ctx, t.path, stage.draft.reader); err != nil {
			return nil, err
		}
	}
	if _, err := stage.draft.writer.WriteString(text); err != nil {
		return nil, err
	}
	return stage.publish(ctx)
}

// PatchText applies every hunk of a unified diff, or none.
func (s *Service) PatchText(ctx context.Context, params *eipv1.FilePatchTextParams) (*eipv1.FilePatchTextResult, error) {
	status, hunks, err := s.patchText(ctx, params.GetPath(), params.GetPatch())
	if err != nil {
		return nil, fsmap.Error("patch", params.GetPath(), err)
	}
	return &eipv1.FilePatchTextResult{Info: fsmap.Info(params.GetPath(), status), HunksApplied: uint64(hunks)}, nil
}

func (s *Service) patchText(ctx context.Context, path, diff string) (status *unix.Stat_t, hunks int, err error) {
	if path, err = followLink(path); err != nil {
		return nil, 0, err
	}
	unlock, err := s.locks.lock(ctx, path)
	if err != nil {
		return nil, 0, err
	}
	defer unlock()
	stage, err := s.openStage(ctx, newTarget(path, eipv1.WriteMode_REPLACE, nil))
	if err != nil {
		return nil, 0, err
	}
	defer stage.abandon()
	if stage.base, err = openRegular(path); err != nil {
		return nil, 0, err
	}
	text, err := readWhole(ctx, stage.base, int64(min(s.options.FileBytes, maxPatchedBytes)))
	if err != nil {
		return nil, 0, err
	}
	if text, hunks, err = patch.Apply(ctx, text, diff); err != nil {
		return nil, 0, err
	}
	if _, err := stage.draft.writer.WriteString(text); err != nil {
		return nil, 0, err
	}
	status, err = stage.publish(ctx)
	return status, hunks, err
}

// followLink returns the path of what a link at path leads to, or else path itself.
func followLink(path string) (string, error) {
	if status, err := lstat(path); err != nil || fsmap.Kind(status.Mode) != eipv1.FileKind_SYMLINK {
		return path, err
	}
	return filepath.EvalSymlinks(path)
}

func readWhole(ctx context.Context, file *regularFile, limit int64) (string, error) {
	if file.opened.Size > limit {
		return "", wire.Errorf(eipv1.ErrorType_QUOTA_EXCEEDED,
			"%q has %d bytes, and a file to patch may have %d; edit it with a command", file.Name(), file.opened.Size, limit)
	}
	var text strings.Builder
	text.Grow(int(file.opened.Size))
	// If the file grows meanwhile, Stage.publish detects that.
	err := requireText(ctx, file.Name(), io.TeeReader(io.LimitReader(file, file.opened.Size), &text))
	return text.String(), err
}

// Copy copies one regular file.
func (s *Service) Copy(ctx context.Context, params *eipv1.FileCopyParams) (*eipv1.FileCopyResult, error) {
	source, err := openRegular(params.GetSource())
	if err != nil {
		return nil, fsmap.Error("read", params.GetSource(), err)
	}
	defer release(source.File)
	t := target{
		path:       params.GetDestination(),
		mode:       eipv1.WriteMode_CREATE,
		executable: new(source.opened.Mode&0o111 != 0),
		newPerm:    source.opened.Mode&0o777 | 0o400, // the account could read the original, so it may read the copy
	}
	if params.GetReplace() {
		t.mode = eipv1.WriteMode_UPSERT
	}
	stage, err := s.openStage(ctx, t)
	if err != nil {
		return nil, fsmap.Error("write", t.path, err)
	}
	defer stage.abandon()
	copied, err := stage.copyFrom(ctx, source.File)
	if err != nil {
		return nil, fsmap.Error("copy to", t.path, err)
	}
	info, err := stage.Commit(ctx)
	if err != nil {
		return nil, err
	}
	return &eipv1.FileCopyResult{Destination: info, BytesCopied: copied}, nil
}
