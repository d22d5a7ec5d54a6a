package lift

import (
	"cmp"
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A directory is an O_PATH descriptor, and the directory's status when it was opened.
type directory struct {
	fd     int
	status unix.Stat_t
	// isUnlocked says that close must put the mode back.
	isUnlocked bool
}

// openDirectory refuses a link and a mount point.
func openDirectory(parent int, name string) (_ *directory, err error) {
	d := new(directory)
	if d.fd, err = openHandle(parent, name, 0, unix.RESOLVE_NO_XDEV|unix.RESOLVE_NO_SYMLINKS); err != nil {
		return nil, err
	}
	if err := unix.Fstat(d.fd, &d.status); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

// unlock gives the owner the permissions needed to move d and its entries, until close.
func (d *directory) unlock() {
	// If the thread is not in the directory's group, a chmod would clear the set-group-ID bit for good.
	if !may(d.fd, unix.R_OK|unix.W_OK|unix.X_OK) && d.status.Mode&unix.S_ISGID == 0 {
		d.isUnlocked = unix.Chmod(pathOf(d.fd), d.status.Mode|unix.S_IRWXU) == nil
	}
}

func (d *directory) close() {
	if d.isUnlocked {
		_ = unix.Chmod(pathOf(d.fd), d.status.Mode) // the same call succeeded in unlock
	}
	_ = unix.Close(d.fd)
}

// mayBeLower copies d up, without its entries, and reports whether it may also lie in a lower layer.
// An overlay gives such a directory a link count of 1. Btrfs does so for every directory, so only false is certain.
func (d *directory) mayBeLower() (bool, error) {
	var status unix.Stat_t
	err := cmp.Or(unix.Fchownat(d.fd, "", -1, -1, unix.AT_EMPTY_PATH), unix.Fstat(d.fd, &status))
	return err == nil && status.Nlink == 1, err
}

// names lists d with O_NOATIME, which the kernel allows only to d's owner and to root.
func (d *directory) names() ([]string, error) {
	listed, err := os.OpenFile(pathOf(d.fd), os.O_RDONLY|unix.O_NOATIME, 0)
	if err != nil {
		return nil, err
	}
	defer listed.Close()
	return listed.Readdirnames(0)
}

// makeLike makes an empty directory with d's owner, mode and extended attributes.
func (d *directory) makeLike(parent int, name string) (err error) {
	if err := unix.Mkdirat(parent, name, 0o700); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
		}
	}()
	made, err := openDirectory(parent, name)
	if err != nil {
		return err
	}
	defer made.close()
	if err := unix.Fchownat(made.fd, "", int(d.status.Uid), int(d.status.Gid), unix.AT_EMPTY_PATH); err != nil {
		return err
	}
	if err := copyAttributes(pathOf(d.fd), pathOf(made.fd)); err != nil {
		return err
	}
	if err := cmp.Or(unix.Chmod(pathOf(made.fd), d.status.Mode), unix.Fstat(made.fd, &made.status)); err != nil {
		return err
	} else if made.status.Mode != d.status.Mode {
		return unix.EPERM // the kernel has dropped the set-group-ID bit
	}
	return nil
}

func copyAttributes(from, to string) error {
	// Remove the ACLs that a new directory inherits from its parent.
	_ = unix.Removexattr(to, "system.posix_acl_access")
	_ = unix.Removexattr(to, "system.posix_acl_default")
	attributes, err := attributesOf(from)
	for name, value := range attributes {
		if name != "security.selinux" { // the mount sets that label
			err = cmp.Or(err, unix.Setxattr(to, name, value, 0))
		}
	}
	return err
}

func attributesOf(path string) (map[string][]byte, error) {
	names, err := readSized(func(buffer []byte) (int, error) { return unix.Listxattr(path, buffer) })
	if errors.Is(err, unix.ENOTSUP) {
		return nil, nil
	}
	attributes := map[string][]byte{}
	for name := range strings.SplitSeq(string(names), "\x00") {
		if name != "" && err == nil {
			attributes[name], err = readSized(func(buffer []byte) (int, error) { return unix.Getxattr(path, name, buffer) })
		}
	}
	return attributes, err
}

// readSized returns the result of a call that tells its size when it is given no buffer.
func readSized(call func(buffer []byte) (int, error)) ([]byte, error) {
	size, err := call(nil)
	if err != nil || size == 0 {
		return nil, err
	}
	buffer := make([]byte, size)
	size, err = call(buffer)
	return buffer[:max(0, size)], err
}

// openHandle returns an O_PATH descriptor of a directory.
func openHandle(start int, path string, flags, resolve uint64) (fd int, err error) {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC | flags, Resolve: resolve}
	// A mount or a rename anywhere on the machine can make a scoped lookup give up.
	const tries = 32
	for range tries {
		if fd, err = unix.Openat2(start, path, how); !errors.Is(err, unix.EAGAIN) {
			break
		}
	}
	return fd, err
}

func may(fd int, access uint32) bool {
	return unix.Faccessat2(fd, "", access, unix.AT_EMPTY_PATH|unix.AT_EACCESS) == nil
}

// pathOf names a descriptor for a call that does not accept O_PATH descriptors.
func pathOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
