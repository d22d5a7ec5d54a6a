// Package files reads and changes files for a Session.
//
// It runs in the worker, as the execution account, so it takes paths as they
// come and leaves permissions to the kernel. Its errors are EIP errors, or those
// of the context. A change that took effect is never reported as cancelled.
package files

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/stagefile"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/worker/internal/fsmap"
)

// Options are the limits of a Service.
type Options struct {
	ResponseBytes uint64 // the largest encoded response
	FileBytes     uint64 // the largest file that may be written
	// Granted are the paths that the Session was given to write. One that is a file is written in place.
	Granted []string
}

// Service carries out file methods. It is safe for concurrent use.
type Service struct {
	options Options
	locks   entryLocks
	sweeper stagefile.Sweeper
	// Tests set this to act as on a file system without O_TMPFILE.
	namedStages bool
}

// New returns a Service that keeps to options.
func New(options Options) *Service {
	return &Service{options: options}
}

// Stat describes one entry.
func (*Service) Stat(_ context.Context, params *eipv1.FileStatParams) (*eipv1.FileStatResult, error) {
	look := lstat
	if params.GetFollowSymlinks() {
		look = stat
	}
	status, err := look(params.GetPath())
	if err != nil {
		return nil, fsmap.Error("stat", params.GetPath(), err)
	}
	return &eipv1.FileStatResult{Info: fsmap.Info(params.GetPath(), status)}, nil
}

// OpenSource opens a regular file, or a link to one, for reading. The caller closes it.
func OpenSource(path string) (*os.File, *eipv1.FileInfo, error) {
	source, err := openRegular(path)
	if err != nil {
		return nil, nil, fsmap.Error("read", path, err)
	}
	return source.File, fsmap.Info(path, source.opened), nil
}

// regularFile is a file open for reading.
type regularFile struct {
	*os.File
	opened *unix.Stat_t // as it was then
}

func openRegular(path string) (*regularFile, error) {
	// Look first: merely opening a device or a FIFO has effects.
	status, err := stat(path)
	if err != nil {
		return nil, err
	}
	if err := requireRegular(path, status); err != nil {
		return nil, err
	}
	// The flags and the second look are for one that took the file's place meanwhile.
	file, err := openAt(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	if status, err = fstat(file); err == nil {
		err = requireRegular(path, status)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &regularFile{File: file, opened: status}, nil
}

// isStill reports whether current describes f, with the content it had when it
// was opened. While f is open, no other file can take its inode number.
func (f *regularFile) isStill(current *unix.Stat_t) bool {
	return sameInode(f.opened, current) && f.opened.Size == current.Size && f.opened.Mtim == current.Mtim
}

func requireRegular(path string, status *unix.Stat_t) error {
	if fsmap.Kind(status.Mode) != eipv1.FileKind_FILE {
		return wire.Errorf(eipv1.ErrorType_DENIED, "%q is %s, not a regular file", path, describe(fsmap.Kind(status.Mode)))
	}
	return nil
}

func describe(kind eipv1.FileKind_Enum) string {
	switch kind {
	case eipv1.FileKind_FILE:
		return "a regular file"
	case eipv1.FileKind_DIRECTORY:
		return "a directory"
	case eipv1.FileKind_SYMLINK:
		return "a symbolic link"
	default:
		return "a device, FIFO or socket"
	}
}

func conflict(format string, args ...any) error {
	return wire.Errorf(eipv1.ErrorType_CONFLICT, format, args...).WithHint(eipv1.RetryHint_RECONCILE_FIRST)
}

// unconfirmed words a failure that came after the change to path took effect.
func unconfirmed(path string, err error) error {
	return wire.Errorf(eipv1.ErrorType_UNKNOWN_OUTCOME, "%q was changed, but the change could not be confirmed: %v", path, err)
}
