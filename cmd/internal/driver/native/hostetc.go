//go:build linux

package native

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/launch"
)

// A host has a copy of /etc, made at each start. Its account has the user's rights, so the directory
// itself would show it each later file that only the user, or a group of theirs, may read.

// maxCopiedSettingBytes keeps a database in /etc from being copied. A larger file is mounted by itself.
const maxCopiedSettingBytes = 1 << 20

// copyEtc returns the files that the copy has left empty, and that the host is to show in their place.
func (g generation) copyEtc(view *hostView) (large []shown, _ error) {
	c := publicCopy{from: view.sourceOf("/etc"), to: g.path(launch.Etc)}
	if info, err := os.Stat(c.from); err != nil || info.Mode()&0o005 != 0o005 {
		return nil, errors.New("--image host shows what all may read in /etc, and here /etc itself is private or hidden: use --preset")
	}
	if err := cmp.Or(os.RemoveAll(c.to), c.add(".", fs.ModeDir)); err != nil {
		return nil, fmt.Errorf("copy /etc: %w", err)
	}
	for _, name := range c.large {
		if place := filepath.Join("/etc", name); view.sourceOf(place) != "" && utf8.ValidString(place) {
			large = append(large, shown{view.sourceOf(place), place})
		}
	}
	return large, nil
}

// A publicCopy has what everyone may read in a directory.
type publicCopy struct {
	from, to string
	// large are the names of the files that it has left empty.
	large []string
}

// add passes over what the user cannot read, and what has gone meanwhile.
func (c *publicCopy) add(name string, kind fs.FileMode) error {
	from, to := filepath.Join(c.from, name), filepath.Join(c.to, name)
	if kind == fs.ModeSymlink {
		if text, err := os.Readlink(from); err == nil {
			return os.Symlink(text, to)
		}
	}
	if !kind.IsDir() && !kind.IsRegular() {
		return nil
	}
	original, err := os.OpenFile(from, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if isAbsent(err) || errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ELOOP) {
		return nil
	} else if err != nil {
		return err
	}
	defer original.Close()
	switch info, err := original.Stat(); {
	case err != nil:
		return err
	case info.IsDir() && info.Mode()&0o005 == 0o005:
		entries, err := original.ReadDir(0)
		err = cmp.Or(err, os.Mkdir(to, 0o700), os.Chmod(to, 0o755))
		for i := 0; i < len(entries) && err == nil; i++ {
			err = c.add(filepath.Join(name, entries[i].Name()), entries[i].Type())
		}
		return err
	case info.Mode().IsRegular() && info.Mode()&0o004 != 0:
		return c.addFile(name, original, info)
	default:
		return nil
	}
}

func (c *publicCopy) addFile(name string, original *os.File, info fs.FileInfo) error {
	copied, err := os.OpenFile(filepath.Join(c.to, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if info.Size() > maxCopiedSettingBytes {
		c.large = append(c.large, name)
	} else {
		_, err = io.Copy(copied, original)
	}
	return cmp.Or(err, copied.Chmod(info.Mode()&0o755|0o444), copied.Close())
}
