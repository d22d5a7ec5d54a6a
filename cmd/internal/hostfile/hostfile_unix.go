//go:build unix

package hostfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

const noFollow = syscall.O_NOFOLLOW

// OpenFile is os.OpenFile for a file that is renamed or removed while it is open.
func OpenFile(path string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(path, flag, perm)
}

// ReadFile is os.ReadFile for a file that another process may be replacing.
func ReadFile(path string) ([]byte, error) { return os.ReadFile(path) }

// Rename is os.Rename within one directory, over a file that another process may be reading.
func Rename(old, path string) error { return os.Rename(old, path) }

// MkdirAll makes the directories that are missing, so that only the user can enter them.
func MkdirAll(path string) error { return os.MkdirAll(path, 0o700) }

// SyncDirectory returns once the disk has the names in it.
func SyncDirectory(path string) error {
	directory, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}

func lock(file *os.File, waits bool) error {
	how := syscall.LOCK_EX
	if !waits {
		how |= syscall.LOCK_NB
	}
	err := syscall.Flock(int(file.Fd()), how)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return ErrLocked
	}
	return err
}

// An Owner is an account.
type Owner uint32

// OwnerOf follows no link at the end of path.
func OwnerOf(path string) (Owner, error) {
	var stat syscall.Stat_t
	err := syscall.Lstat(path, &stat)
	return Owner(stat.Uid), err
}

// IsTrusted reports whether o is the user, or an account that could act as the user anyway.
func (o Owner) IsTrusted() bool { return o == 0 || int(o) == os.Geteuid() }

// CheckWriters refuses a file or a directory that anyone but the user and root can write. subject is what the error calls it.
func CheckWriters(subject, _ string, info fs.FileInfo) error {
	owner := info.Sys().(*syscall.Stat_t)
	uid, gid := strconv.Itoa(int(owner.Uid)), strconv.Itoa(int(owner.Gid))
	switch {
	case !Owner(owner.Uid).IsTrusted() && (os.Geteuid() != 0 || uid != os.Getenv("SUDO_UID")):
		return fmt.Errorf("%s belongs to another account (%s)", subject, uid)
	case info.Mode()&0o002 != 0, info.Mode()&0o020 != 0 && !isPrivateGroup(uid, gid):
		return fmt.Errorf("other accounts can write to %s: run chmod go-w on that", subject)
	default:
		return nil
	}
}

// isPrivateGroup knows the group that many systems make for each user, along with a umask of 002.
func isPrivateGroup(uid, gid string) bool {
	owner, err := user.LookupId(uid)
	if err != nil || owner.Gid != gid {
		return false
	}
	group, err := user.LookupGroupId(gid)
	return err == nil && group.Name == owner.Username
}

// Umask is learnt by setting it. Whatever is made in that moment is private.
func Umask() uint32 {
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return uint32(mask)
}
