package files

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/worker/internal/fsmap"
)

// Move renames an entry of any kind. It never copies.
func (s *Service) Move(ctx context.Context, params *eipv1.FileMoveParams) (*eipv1.FileMoveResult, error) {
	source, destination := params.GetSource(), params.GetDestination()
	unlock, err := s.locks.lock(ctx, source, destination)
	if err != nil {
		return nil, err
	}
	defer unlock()
	moved, err := move(ctx, source, destination, params.GetReplace())
	if err != nil {
		return nil, moveError(source, destination, err)
	}
	err = syncParent(destination)
	if err == nil && filepath.Dir(source) != filepath.Dir(destination) {
		// The source's path may have led through the entry that was just replaced.
		if err = syncParent(source); errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
			err = nil
		}
	}
	if err != nil {
		return nil, unconfirmed(destination, err)
	}
	return &eipv1.FileMoveResult{Destination: fsmap.Info(destination, moved)}, nil
}

func move(ctx context.Context, source, destination string, replace bool) (*unix.Stat_t, error) {
	existing, err := lstat(destination)
	exists := err == nil
	if exists && !replace {
		return nil, unix.EEXIST
	}
	moved, err := lstat(source)
	if err != nil {
		return nil, err
	}
	if isDirectory(moved) && (contains(source, destination) || contains(destination, source)) {
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "cannot move %q to %q: one is inside the other", source, destination)
	}
	if exists && isDirectory(existing) && !isDirectory(moved) {
		return nil, unix.EISDIR // for a directory above source, rename would say only that it is not empty
	}
	if exists && !isDirectory(existing) && fsmap.Kind(moved.Mode) == eipv1.FileKind_SYMLINK && leadsTo(source, destination) {
		return nil, conflict("%q is a link to %q, which would be lost to a link that leads nowhere", source, destination)
	}
	if exists && sameInode(moved, existing) && !isDirectory(moved) && moved.Nlink > 1 && keyOf(source) != keyOf(destination) {
		// rename would report success and leave both.
		return nil, conflict("%q and %q are hard links to one file; remove the source instead", source, destination)
	}
	err = rename(unix.AT_FDCWD, source, destination, replace)
	// An overlay returns EXDEV for a lower directory before it checks whether the destination is empty.
	mayBeFull := errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EEXIST) || errors.Is(err, unix.EXDEV) && exists && isDirectory(existing)
	if replace && isDirectory(moved) && mayBeFull {
		err = replaceTree(ctx, source, destination)
	}
	return moved, err
}

// replaceTree swaps two directories, so that destination is never missing, and then deletes the old one.
func replaceTree(ctx context.Context, source, destination string) error {
	if err := checkRemoval(ctx, destination, math.MaxUint64); err != nil {
		return err
	}
	// Opened first, as the swap may change where the path leads.
	parent, err := openParent(source)
	if err != nil {
		return err
	}
	defer release(parent)
	err = uninterrupted(func() error {
		return unix.Renameat2(unix.AT_FDCWD, source, unix.AT_FDCWD, destination, unix.RENAME_EXCHANGE)
	})
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) {
		return wire.Errorf(eipv1.ErrorType_UNSUPPORTED,
			"the file system of %q cannot replace a directory that is not empty; remove it first", destination)
	}
	if err != nil {
		return err
	}
	if _, err := removeTree(context.WithoutCancel(ctx), parent, source, math.MaxUint64); err != nil {
		return wire.Errorf(eipv1.ErrorType_UNKNOWN_OUTCOME,
			"%q was replaced, but some of its old content is left at %q: %s", destination, source, wire.AsError(err).GetMessage())
	}
	return nil
}

// leadsTo reports whether following link ends at the entry path.
func leadsTo(link, path string) bool {
	target, err := filepath.EvalSymlinks(link)
	return err == nil && keyOf(target) == keyOf(path)
}

// contains reports whether the entry inner lies below the entry outer.
func contains(outer, inner string) bool {
	outerParent, outerErr := filepath.EvalSymlinks(filepath.Dir(outer))
	innerParent, innerErr := filepath.EvalSymlinks(filepath.Dir(inner))
	return outerErr == nil && innerErr == nil && subpath.Within(filepath.Join(outerParent, filepath.Base(outer)), innerParent)
}

func moveError(source, destination string, err error) error {
	switch {
	case errors.Is(err, unix.EXDEV):
		return wire.Errorf(eipv1.ErrorType_UNSUPPORTED,
			"cannot move %q to %q across file systems or image layers; copy and remove it, or run mv", source, destination)
	case errors.Is(err, unix.EBUSY):
		return wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "cannot move %q to %q: one of them is a mount point", source, destination)
	default:
		return fsmap.Error(fmt.Sprintf("move %q to", source), destination, err)
	}
}
