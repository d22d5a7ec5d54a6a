package lift

import (
	"errors"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/subpath"
)

// An entry is one operand of a rename.
type entry struct {
	parent int
	name   string
}

func (e entry) close() { _ = unix.Close(e.parent) }

// mayBecome reports whether renaming the directory e to to could succeed after a lift. It checks the usual other reasons for failure.
func (e entry) mayBecome(to entry, flags uint32) bool {
	const write = unix.W_OK | unix.X_OK
	return isOverlay(e.parent) && mountOf(e.parent) == mountOf(to.parent) && may(e.parent, write) && may(to.parent, write) &&
		!subpath.Within(e.path(), to.path()) && to.accepts(flags)
}

func (e entry) path() string {
	parent, _ := os.Readlink(pathOf(e.parent)) // it fails only beyond PATH_MAX
	return path.Join(parent, e.name)
}

// accepts reports whether a directory can be renamed to e.
func (e entry) accepts(flags uint32) bool {
	existing, err := openDirectory(e.parent, e.name)
	if err == nil {
		defer existing.close()
	}
	switch isAbsent := errors.Is(err, unix.ENOENT); {
	case flags&unix.RENAME_EXCHANGE != 0:
		return !isAbsent
	case err != nil || flags&unix.RENAME_NOREPLACE != 0:
		return isAbsent
	}
	listed, err := os.Open(pathOf(existing.fd))
	if err != nil {
		return true // it may be empty
	}
	defer listed.Close()
	_, err = listed.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

func (e entry) mayBeLower() bool {
	d, err := openDirectory(e.parent, e.name)
	if err != nil {
		return false
	}
	defer d.close()
	mayBe, _ := d.mayBeLower() // the caller's rename will report the same error
	return mayBe
}

func isOverlay(fd int) bool {
	var filesystem unix.Statfs_t
	return unix.Fstatfs(fd, &filesystem) == nil && filesystem.Type == unix.OVERLAYFS_SUPER_MAGIC
}

func mountOf(fd int) uint64 {
	var status unix.Statx_t
	_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &status) // on failure the ID is zero, which no mount has
	return status.Mnt_id
}
