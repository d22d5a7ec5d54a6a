package files

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const accessACL = "system.posix_acl_access"

// attributes are what a rewrite carries over from the file it replaces.
type attributes struct {
	status   *unix.Stat_t
	extended map[string][]byte // the ACL and "user." attributes
}

func readAttributes(path string, status *unix.Stat_t) *attributes {
	a := &attributes{status: status, extended: map[string][]byte{}}
	names := readSized(func(buffer []byte) (int, error) { return unix.Llistxattr(path, buffer) })
	for name := range strings.SplitSeq(string(names), "\x00") {
		if name != accessACL && !strings.HasPrefix(name, "user.") {
			continue
		}
		if value := readSized(func(buffer []byte) (int, error) { return unix.Lgetxattr(path, name, buffer) }); value != nil {
			a.extended[name] = value
		}
	}
	return a
}

// readSized returns the result of a call that tells its size when given no buffer, or nil if it fails.
func readSized(call func(buffer []byte) (int, error)) []byte {
	size, err := call(nil)
	if err != nil {
		return nil
	}
	buffer := make([]byte, size+1)
	if size, err = call(buffer); err != nil {
		return nil
	}
	return buffer[:size]
}

// applyTo gives file the attributes. It sets the owner before the permissions, so that they never apply to the wrong group in between.
func (a *attributes) applyTo(file *os.File, executable *bool) error {
	if file.Chown(int(a.status.Uid), int(a.status.Gid)) != nil {
		_ = file.Chown(-1, int(a.status.Gid)) // allowed only to the group's members
	}
	// An ACL inherited from the directory could admit people whom the old file did not.
	_ = unix.Fremovexattr(fd(file), accessACL) // most files have none
	for name, value := range a.extended {
		if name != accessACL {
			_ = unix.Fsetxattr(fd(file), name, value, 0) // not worth failing a write for
		}
	}
	if acl, ok := a.extended[accessACL]; ok {
		if err := unix.Fsetxattr(fd(file), accessACL, acl, 0); err != nil {
			return err
		}
	}
	err := file.Chmod(os.FileMode(withExecutable(a.status.Mode&0o777, executable)))
	if errors.Is(err, unix.EPERM) || errors.Is(err, errors.ErrUnsupported) {
		return nil // the file is ours, so this is a file system with fixed modes, such as FAT
	}
	return err
}

// withExecutable changes only the execute bits: whoever may read the file may then run it.
func withExecutable(perm uint32, executable *bool) uint32 {
	switch {
	case executable == nil, *executable && perm&0o100 != 0:
		return perm
	case *executable:
		return perm | 0o100 | (perm&0o044)>>2
	default:
		return perm &^ 0o111
	}
}
