package userconfig

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

const maxFileBytes = 1 << 20

// IsAbsent reports whether err is that of a file which is not there. A service's HOME may be /dev/null.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// ReadOwn reads a file of settings that nobody but the user and root can have written. Its errors do not name the path.
func ReadOwn(path string) ([]byte, error) {
	// O_NONBLOCK: a FIFO would wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the path
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	} else if info.Size() > maxFileBytes {
		return nil, errors.New("it is larger than 1 MiB")
	}
	if err := checkWriters("it", info); err != nil {
		return nil, err
	}
	// Whoever can write the directory can put a link to a project's file there.
	if info, err = os.Stat(filepath.Dir(path)); err != nil {
		return nil, err
	}
	if err := checkWriters("its directory", info); err != nil {
		return nil, err
	}
	return io.ReadAll(file)
}

func checkWriters(subject string, info fs.FileInfo) error {
	owner := info.Sys().(*syscall.Stat_t)
	uid, gid := strconv.Itoa(int(owner.Uid)), strconv.Itoa(int(owner.Gid))
	switch {
	case owner.Uid != 0 && int(owner.Uid) != os.Geteuid() && (os.Geteuid() != 0 || uid != os.Getenv("SUDO_UID")):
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
