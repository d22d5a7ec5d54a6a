package files

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// inPlaceDrafts puts the drafts of a file that is granted by itself in the Session's own /tmp, since that file's directory is not writable.
const inPlaceDrafts = "/tmp/draft"

// overwrite copies draft into the file at path, which is a mount point and cannot be replaced by a rename.
// It allocates the space first, so that a full disk leaves the file unchanged.
func overwrite(path string, draft *os.File, size int64, executable *bool) (_ *unix.Stat_t, err error) {
	file, err := openAt(unix.AT_FDCWD, path, unix.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer release(file)
	status, err := fstat(file)
	if err != nil {
		return nil, err
	}
	if size > 0 {
		if err := unix.Fallocate(fd(file), unix.FALLOC_FL_KEEP_SIZE, 0, size); err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
			return nil, err
		}
	}
	if old := status.Mode &^ unix.S_IFMT; withExecutable(old, executable) != old {
		if err := unix.Fchmod(fd(file), withExecutable(old, executable)); err != nil {
			return nil, err
		}
	}
	_, err = io.Copy(file, io.NewSectionReader(draft, 0, size))
	if err = errors.Join(err, file.Truncate(size), file.Sync()); err == nil {
		status, err = fstat(file)
	}
	if err != nil {
		return nil, unconfirmed(path, err)
	}
	return status, nil
}
