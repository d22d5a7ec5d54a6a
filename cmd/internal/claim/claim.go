// Package claim makes temporary files and directories that a later run removes if their own was killed.
package claim

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"a13n-sandbox/cmd/internal/hostfile"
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
	return newClaim(func() (*os.File, error) { return hostfile.CreateTemp(parent, prefix) })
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
		hold(file)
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
			if file, err := openDead(filepath.Join(parent, name)); err == nil {
				_ = Claim{file}.Remove(contents...)
			}
		}
	}
}
