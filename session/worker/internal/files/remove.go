package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/worker/internal/fsmap"
)

// A walk holds one descriptor and one batch of names for each level.
const (
	maxTreeDepth = 512
	batchEntries = 256
)

// Remove deletes an entry or a tree. It never follows a link.
func (s *Service) Remove(ctx context.Context, params *eipv1.FileRemoveParams) (*eipv1.FileRemoveResult, error) {
	removed, err := s.remove(ctx, params)
	if err == nil {
		return &eipv1.FileRemoveResult{RemovedEntries: removed}, nil
	}
	err = fsmap.Error("remove", params.GetPath(), err)
	if removed == 0 {
		return nil, err
	}
	failure := wire.AsError(err).WithHint(eipv1.RetryHint_RECONCILE_FIRST)
	failure.Data.EmittedItems = &removed
	return nil, failure
}

func (s *Service) remove(ctx context.Context, params *eipv1.FileRemoveParams) (removed uint64, err error) {
	path, limit := params.GetPath(), params.GetMaxEntries()
	switch {
	case path == "/":
		return 0, wire.Errorf(eipv1.ErrorType_DENIED, "the root directory cannot be removed")
	case limit == 0:
		return 0, wire.Errorf(eipv1.ErrorType_DENIED, "max_entries is 0, which allows nothing to be removed")
	}
	unlock, err := s.locks.lock(ctx, path)
	if err != nil {
		return 0, err
	}
	defer unlock()
	status, err := lstat(path)
	if err != nil {
		return 0, err
	}
	if kind := fsmap.Kind(status.Mode); kind != params.GetExpectedKind() {
		return 0, conflict("%q is %s, not %s", path, describe(kind), describe(params.GetExpectedKind()))
	}
	parent, err := openParent(path)
	if err != nil {
		return 0, err
	}
	defer release(parent)
	if isDirectory(status) && params.GetRecursive() {
		if err := checkRemoval(ctx, path, limit); err != nil {
			return 0, err
		}
		return removeTree(ctx, parent, path, limit)
	}
	switch err := (node{parent: parent, path: path, isDir: isDirectory(status)}).unlink(); {
	case errors.Is(err, unix.ENOTEMPTY):
		return 0, wire.Errorf(eipv1.ErrorType_PROVIDER_UNAVAILABLE,
			"the directory %q is not empty; set recursive to remove what it holds", path).WithHint(eipv1.RetryHint_NEVER)
	case errors.Is(err, unix.EBUSY):
		return 0, mountInTheWay(path)
	case err != nil:
		return 0, err
	}
	return 1, nil
}

// node is an entry of a tree. It is reached through its parent's descriptor, so
// that a link put in the place of a directory cannot lead a walk out of the tree.
type node struct {
	parent *os.File
	path   string // for errors; only its last name is used in calls
	isDir  bool
	depth  int
}

func (n node) unlink() error {
	if n.isDir {
		return unlinkAt(n.parent, filepath.Base(n.path), unix.AT_REMOVEDIR)
	}
	return unlinkAt(n.parent, filepath.Base(n.path), 0)
}

// eachChild visits the entries of a directory.
// It visits none if the directory is gone or unreadable: removing it then either succeeds or reports the cause.
func (n node) eachChild(visit func(node) error) error {
	if !n.isDir {
		return nil
	}
	if n.depth >= maxTreeDepth {
		return wire.Errorf(eipv1.ErrorType_QUOTA_EXCEEDED, "the tree is more than %d levels deep; remove it with a command", maxTreeDepth)
	}
	name := filepath.Base(n.path)
	if isMountPoint(fd(n.parent), name) {
		return mountInTheWay(n.path)
	}
	dir, err := openAt(fd(n.parent), name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOENT) {
		return nil
	}
	defer release(dir)
	for err == nil {
		var batch []fs.DirEntry
		batch, err = dir.ReadDir(batchEntries)
		for _, child := range batch {
			if err := visit(node{parent: dir, path: n.path + "/" + child.Name(), isDir: child.IsDir(), depth: n.depth + 1}); err != nil {
				return err
			}
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, unix.ENOENT) {
		return nil
	}
	return fsmap.Error("read the directory", n.path, err)
}

// checkRemoval checks the permission and the limits for removing the directory at path, before anything is deleted.
func checkRemoval(ctx context.Context, path string, limit uint64) error {
	if err := unix.Access(filepath.Dir(path), unix.W_OK); err != nil {
		return err
	}
	parent, err := openParent(path)
	if err != nil {
		return err
	}
	defer release(parent)
	var entries uint64
	var count func(node) error
	count = func(n node) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if entries++; entries > limit {
			return tooManyEntries(path, limit)
		}
		return n.eachChild(count)
	}
	return count(node{parent: parent, path: path, isDir: true})
}

// removeTree deletes all that it may of the directory at path, in parent, and
// reports the first entry that it could not delete.
func removeTree(ctx context.Context, parent *os.File, path string, limit uint64) (removed uint64, err error) {
	var refused error
	var remove func(node) error
	remove = func(n node) error {
		before := removed
		if err := n.eachChild(remove); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if removed == limit { // the tree grew after it was counted
			return tooManyEntries(path, limit)
		}
		switch err := n.unlink(); {
		case err == nil:
			removed++
		case errors.Is(err, unix.ENOENT), refused != nil:
		case errors.Is(err, unix.ENOTEMPTY) && removed > before:
			return remove(n) // some file systems skip entries when a directory shrinks while it is read
		case errors.Is(err, unix.ENOTEMPTY) && errors.Is(unix.Faccessat(fd(n.parent), filepath.Base(n.path), unix.R_OK, 0), unix.EACCES):
			refused = fsmap.Error("read the directory", n.path, unix.EACCES)
		default:
			refused = fsmap.Error("remove", n.path, err)
		}
		return nil
	}
	if err := remove(node{parent: parent, path: path, isDir: true}); err != nil {
		return removed, err
	}
	return removed, refused
}

func tooManyEntries(path string, limit uint64) error {
	return wire.Errorf(eipv1.ErrorType_QUOTA_EXCEEDED, "%q has more than %d entries, itself included; raise max_entries", path, limit)
}

func mountInTheWay(path string) error {
	return wire.Errorf(eipv1.ErrorType_DENIED, "%q is a mount point, and cannot be removed", path)
}
