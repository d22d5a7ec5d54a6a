package confine

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Everything here works on descriptors, so that what was checked is what gets mounted.

// newFilesystem returns a detached mount. options are name and value in turn; an
// empty value makes a flag.
func newFilesystem(kind string, attributes int, options ...string) (int, error) {
	context, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, os.NewSyscallError("fsopen "+kind, err)
	}
	defer unix.Close(context)
	for i := 0; i < len(options) && err == nil; i += 2 {
		if options[i+1] == "" {
			err = unix.FsconfigSetFlag(context, options[i])
		} else {
			err = unix.FsconfigSetString(context, options[i], options[i+1])
		}
	}
	if err == nil {
		err = unix.FsconfigCreate(context)
	}
	if err != nil {
		return -1, os.NewSyscallError("fsconfig "+kind, err)
	}
	mount, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, attributes)
	return mount, os.NewSyscallError("fsmount "+kind, err)
}

func newTmpfs(mode uint32) (int, error) {
	return newFilesystem("tmpfs", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV, "mode", strconv.FormatUint(uint64(mode), 8))
}

// cloneTree returns a detached copy of what is at fd, and of all mounted below it.
func cloneTree(fd int, readOnly bool) (int, error) {
	tree, err := unix.OpenTree(fd, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return -1, os.NewSyscallError("open_tree", err)
	}
	if readOnly {
		if err := makeReadOnly(tree, unix.AT_RECURSIVE); err != nil {
			_ = unix.Close(tree)
			return -1, err
		}
	}
	return tree, nil
}

func makeReadOnly(mount int, flags uint) error {
	attributes := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	return os.NewSyscallError("mount_setattr", unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH|flags, attributes))
}

func attach(mount, target int) error {
	return os.NewSyscallError("move_mount", unix.MoveMount(mount, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH))
}

// openPath returns an O_PATH descriptor, resolved as resolve says.
func openPath(directory int, path string, flags, resolve uint64) (fd int, err error) {
	// A mount or rename anywhere on the machine can make a scoped lookup give up.
	const tries = 32
	for range tries {
		fd, err = unix.Openat2(directory, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | flags, Resolve: resolve | unix.RESOLVE_NO_MAGICLINKS})
		if !errors.Is(err, unix.EAGAIN) {
			break
		}
	}
	return fd, err
}

func fileType(fd int) uint32 {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat) // cannot fail on an open descriptor
	return stat.Mode & unix.S_IFMT
}

func readLink(fd int) (string, error) {
	text := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(fd, "", text)
	return string(text[:max(n, 0)]), err
}

// pathOf names a descriptor for a call that takes only paths.
func pathOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
