package walk

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/ignore"
	"a13n-sandbox/proto/stagefile"
	"a13n-sandbox/session/internal/shortage"
)

const maxIgnoreFileBytes = 1 << 20

// Offsets in the kernel's struct linux_dirent64.
const (
	direntLength = 16
	direntType   = 18
	direntName   = 19
)

// Open opens path for reading. The caller closes the descriptor.
func Open(path string, flags int) (int, error) {
	for {
		// O_NONBLOCK: a FIFO may have taken the place of what the walk saw.
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC|flags, 0)
		// On FUSE the runtime's own signals can cause EINTR, which must not make an entry look unreadable.
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// readDir returns a directory's children in order.
func (w *Walk) readDir(ctx context.Context, path string, flags int) ([]Entry, error) {
	fd, err := Open(path, unix.O_DIRECTORY|flags)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	// Without search permission the names can be read, and nothing else about them.
	if err := unix.Fstatat(fd, ".", new(unix.Stat_t), 0); errors.Is(err, unix.EACCES) {
		return nil, err
	}
	var children []Entry
	for dir := withSlash(path); ctx.Err() == nil; {
		n, err := unix.Getdents(fd, w.buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if n == 0 {
			slices.SortFunc(children, func(a, b Entry) int { return strings.Compare(a.Path[len(dir):], b.Path[len(dir):]) })
			return children, nil
		}
		for records := w.buffer[:n]; len(records) > 0; records = records[binary.NativeEndian.Uint16(records[direntLength:]):] {
			if child, ok := w.parseChild(dir, records); ok {
				children = append(children, child)
			}
		}
	}
	return nil, ctx.Err()
}

// parseChild returns the entry of the first record, unless it is to be left out.
func (w *Walk) parseChild(dir string, records []byte) (Entry, bool) {
	name, _, _ := bytes.Cut(records[direntName:], []byte{0})
	if bytes.HasPrefix(name, []byte(".")) && (!w.Hidden || string(name) == "." || string(name) == ".." || stagefile.IsName(string(name))) {
		return Entry{}, false
	}
	path := dir + string(name)
	if len(path) >= unix.PathMax { // no call could use it
		return Entry{}, false
	}
	mode := uint32(records[direntType]) << 12 // DTTOIF
	if records[direntType] == unix.DT_UNKNOWN {
		var stat unix.Stat_t
		if unix.Lstat(path, &stat) != nil {
			return Entry{}, false
		}
		mode = stat.Mode
	}
	return Entry{Path: path, Relative: path[len(w.prefix):], Type: mode & unix.S_IFMT}, true
}

// addRules adds the .gitignore of dir, which ends in a slash, if it has one that can be used.
func addRules(rules *ignore.Rules, dir string) (*ignore.Rules, error) {
	text, err := readIgnoreFile(dir + ".gitignore")
	switch {
	case shortage.Is(err):
		return nil, err
	case len(text) == 0 || len(text) > maxIgnoreFileBytes:
		return rules, nil
	default:
		return rules.With(dir, string(text)), nil
	}
}

// readIgnoreFile reads a regular file. Like git, it does not follow a link.
func readIgnoreFile(path string) ([]byte, error) {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxIgnoreFileBytes+1))
}
