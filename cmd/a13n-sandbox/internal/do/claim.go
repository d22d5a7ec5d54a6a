package do

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// A claim is a temporary file or directory, locked for as long as its run
// lives. One that is not locked was left by a run that was killed.
type claim struct{ *os.File }

func claimDirectory(parent, prefix string) (claim, error) {
	return newClaim(func() (*os.File, error) {
		path, err := os.MkdirTemp(parent, prefix)
		if err != nil {
			return nil, err
		}
		directory, err := os.Open(path)
		if errors.Is(err, os.ErrNotExist) {
			return nil, errSwept
		}
		return directory, err
	})
}

func claimFile(parent, prefix string) (claim, error) {
	return newClaim(func() (*os.File, error) { return os.CreateTemp(parent, prefix) })
}

var errSwept = errors.New("it was removed as soon as it was made")

// newClaim tries again when another run's sweep comes between making and locking.
func newClaim(create func() (*os.File, error)) (claim, error) {
	const tries = 16
	for range tries {
		file, err := create()
		if errors.Is(err, errSwept) {
			continue
		} else if err != nil {
			return claim{}, err
		}
		// Where there are no locks, no sweep gets one either.
		_ = syscall.Flock(int(file.Fd()), syscall.LOCK_EX)
		if _, err := os.Lstat(file.Name()); err == nil {
			return claim{file}, nil
		}
		_ = file.Close()
	}
	return claim{}, errSwept
}

func (c claim) remove() error { return errors.Join(os.RemoveAll(c.Name()), c.Close()) }

// sweep removes this user's dead claims. What it cannot is left for the next run.
func sweep(parent, prefix string) {
	directory, err := os.Open(parent)
	if err != nil {
		return
	}
	defer directory.Close()
	names, _ := directory.Readdirnames(0)
	for _, name := range names {
		if random, ok := strings.CutPrefix(name, prefix); ok && isNumber(random) {
			removeIfDead(filepath.Join(parent, name))
		}
	}
}

func removeIfDead(path string) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer file.Close()
	var stat syscall.Stat_t
	if fd := int(file.Fd()); syscall.Fstat(fd, &stat) == nil && int(stat.Uid) == os.Geteuid() && syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		_ = os.RemoveAll(path)
	}
}
