package hostpath

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"a13n-sandbox/proto/nofollow"
)

// FollowOwn returns an absolute path without links, whose last name need not
// exist. Root follows only its own: an earlier sandbox may have planted another.
func FollowOwn(path string) (reached string, err error) {
	if reached = "/"; !filepath.IsAbs(path) {
		if reached, err = syscall.Getwd(); err != nil {
			return "", err
		}
	}
	reached, ahead := splitFrom(reached, path)
	for links := 0; len(ahead) > 0; {
		next := Join(reached, ahead[0])
		ahead = ahead[1:]
		switch stat, err := nofollow.Lstat(next); {
		case errors.Is(err, syscall.ENOENT) && len(ahead) == 0:
			return next, nil
		case err != nil:
			return "", &fs.PathError{Op: "reach", Path: next, Err: err}
		case !stat.IsLink():
			reached = next
			continue
		case os.Geteuid() == 0 && stat.UID != 0:
			return "", fmt.Errorf("%q is a link of user %d, which root does not follow: name what it leads to", next, stat.UID)
		}
		target, err := os.Readlink(next)
		if links++; err != nil || links > MaxLinks {
			return "", fmt.Errorf("the link %q cannot be followed", next)
		}
		var names []string
		reached, names = splitFrom(reached, target)
		ahead = append(names, ahead...)
	}
	return reached, nil
}

// OpenFollowed opens path, and makes sure that it has got what FollowOwn found there.
func OpenFollowed(path, found string) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if runtime.GOOS != "linux" { // which alone tells where an open file lies
		return file, nil
	}
	// A pipe, such as a shell's <(…), has no path to compare.
	if opened, err := os.Readlink(OfFile(file)); err != nil || filepath.IsAbs(opened) && opened != found {
		_ = file.Close()
		return nil, fmt.Errorf("%q was moved while it was being opened", path)
	}
	return file, nil
}

// OfFile names an open file: on Linux, whatever has become of its name since.
func OfFile(file *os.File) string {
	if runtime.GOOS != "linux" {
		return file.Name()
	}
	return fmt.Sprint("/proc/self/fd/", file.Fd())
}
