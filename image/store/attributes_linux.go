package store

import (
	"archive/tar"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// nobody stands in for an owner that the namespace lacks. With one ID it lacks nobody too, and the file stays root's.
const nobody = 65534

// setAttributes sets the owner first, since a change of owner clears set-ID bits and file capabilities.
func setAttributes(name string, header *tar.Header) error {
	mode := uint32(header.Mode & 0o7777)
	for _, owner := range []struct {
		id    int
		setID uint32
		set   func(id int) error
	}{
		{header.Uid, unix.S_ISUID, func(id int) error { return unix.Lchown(name, id, -1) }},
		{header.Gid, unix.S_ISGID, func(id int) error { return unix.Lchown(name, -1, id) }},
	} {
		var err error = unix.EINVAL
		if owner.id >= 0 && int64(owner.id) < math.MaxUint32 {
			err = owner.set(owner.id)
		}
		if errors.Is(err, unix.EINVAL) {
			mode &^= owner.setID // which would grant another ID than the image meant
			err = owner.set(nobody)
		}
		if err != nil && !errors.Is(err, unix.EINVAL) {
			return os.NewSyscallError("chown", err)
		}
	}
	if header.Typeflag != tar.TypeSymlink {
		if err := unix.Chmod(name, mode); err != nil {
			return os.NewSyscallError("chmod", err)
		}
		if err := setExtendedAttributes(name, header); err != nil {
			return err
		}
	}
	return setTimes(name, header)
}

func setExtendedAttributes(name string, header *tar.Header) error {
	for key, value := range header.PAXRecords {
		attribute, is := strings.CutPrefix(key, "SCHILY.xattr.")
		// An overlay obeys user.overlay.* in its lower layers.
		wanted := attribute == "security.capability" || strings.HasPrefix(attribute, "user.") && !strings.HasPrefix(attribute, "user.overlay.")
		if !is || !wanted {
			continue
		}
		// The file system, the file's type or the namespace's IDs may not allow one.
		err := unix.Lsetxattr(name, attribute, []byte(value), 0)
		if err != nil && !errors.Is(err, unix.ENOTSUP) && !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EINVAL) {
			return fmt.Errorf("set the attribute %.100q: %w", attribute, err)
		}
	}
	return nil
}

func setTimes(name string, header *tar.Header) error {
	modified, err := unix.TimeToTimespec(header.ModTime)
	if err != nil {
		return err
	}
	return os.NewSyscallError("utimensat", unix.UtimesNanoAt(unix.AT_FDCWD, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW))
}
