// Package claim makes temporary files and directories that a later run removes if their own was killed.
package claim

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/owntree"
)

// A Claim is a temporary file or directory, locked for as long as its run
// lives. One that is not locked was left by a run that was killed.
type Claim struct{ *os.File }

// Directory makes one in parent.
func Directory(parent, prefix string) (Claim, error) {
	return newClaim(func() (*os.File, error) {
		path, err := os.MkdirTemp(parent, prefix)
		if err != nil {
			return nil, err
		}
		directory, err := openOwn(path)
		if errors.Is(err, os.ErrNotExist) {
			return nil, errSwept
		}
		return directory, err
	})
}

// File makes one in parent.
func File(parent, prefix string) (Claim, error) {
	return newClaim(func() (*os.File, error) { return os.CreateTemp(parent, prefix) })
}

var errSwept = errors.New("it was removed as soon as it was made")

// newClaim tries again when another run's sweep comes between making and locking.
func newClaim(create func() (*os.File, error)) (Claim, error) {
	const tries = 16
	for range tries {
		file, err := create()
		if errors.Is(err, errSwept) {
			continue
		} else if err != nil {
			return Claim{}, err
		}
		// Where there are no locks, no sweep gets one either.
		_ = syscall.Flock(int(file.Fd()), syscall.LOCK_EX)
		if _, err := os.Lstat(file.Name()); err == nil {
			return Claim{file}, nil
		}
		_ = file.Close()
	}
	return Claim{}, errSwept
}

// Remove deletes no tree but the contents that it is told of: whoever can write
// the parent can give a claim's name to a directory that they could not empty.
func (c Claim) Remove(contents ...string) (err error) {
	for _, name := range contents {
		err = errors.Join(err, owntree.Remove(filepath.Join(hostpath.OfFile(c.File), name)))
	}
	if failure := os.Remove(c.Name()); !errors.Is(failure, os.ErrNotExist) {
		err = errors.Join(err, failure)
	}
	return errors.Join(err, c.Close())
}

// Sweep removes this user's dead claims. What it cannot is left for the next run.
func Sweep(parent, prefix string, contents ...string) {
	directory, err := os.Open(parent)
	if err != nil {
		return
	}
	defer directory.Close()
	names, _ := directory.Readdirnames(0)
	for _, name := range names {
		if random, ok := strings.CutPrefix(name, prefix); ok && random != "" && strings.Trim(random, "0123456789") == "" {
			removeIfDead(filepath.Join(parent, name), contents)
		}
	}
}

func removeIfDead(path string, contents []string) {
	file, err := openOwn(path)
	if err != nil {
		return
	}
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		_ = file.Close()
		return
	}
	_ = Claim{file}.Remove(contents...)
}

// openOwn refuses a link, and what belongs to another user.
func openOwn(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	var stat syscall.Stat_t
	if syscall.Fstat(int(file.Fd()), &stat) != nil || int(stat.Uid) != os.Geteuid() {
		_ = file.Close()
		return nil, fmt.Errorf("%s belongs to another user", path)
	}
	return file, nil
}
