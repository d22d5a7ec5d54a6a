//go:build linux

package snapshot

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// maxDepth bounds the descriptors in use: each level holds one.
const maxDepth = 1024

var errTooDeep = fmt.Errorf("it lies more than %d directories deep", maxDepth)

const opaqueAttribute = "user.overlay.opaque"

// open follows no link. With O_NONBLOCK, a FIFO that has taken a file's place does not hold it up.
func open(dir int, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func sortedNames(directory *os.File) ([]string, error) {
	names, err := directory.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

// pathIn is for the calls that take no directory's descriptor.
func pathIn(dir int, name string) string { return fmt.Sprintf("/proc/self/fd/%d/%s", dir, name) }

func readLink(dir int, name string) (string, error) {
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(dir, name, target[:])
	return string(target[:max(n, 0)]), err
}

// A scratch holds the longest list of extended attributes, and the longest value.
type scratch [64 << 10]byte

// attributesOf leaves out the machine's security label, and the overlay's notes about this one upper directory.
func (s *scratch) attributesOf(dir int, name string) (attributes []attribute, _ error) {
	path := pathIn(dir, name)
	n, err := unix.Llistxattr(path, s[:])
	if errors.Is(err, unix.ENOTSUP) || err == nil && n == 0 {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(strings.SplitSeq(string(s[:n-1]), "\x00")) {
		if slices.Contains([]string{"security.selinux", "user.overlay.origin", "user.overlay.impure", "user.overlay.uuid"}, key) {
			continue
		}
		if n, err = unix.Lgetxattr(path, key, s[:]); err != nil {
			return nil, fmt.Errorf("read the attribute %q: %w", key, err)
		}
		attributes = append(attributes, attribute{key, slices.Clone(s[:n])})
	}
	return attributes, nil
}

// An entryError names the entry that an error is about.
type entryError struct {
	path string
	err  error
}

func (e *entryError) Error() string { return fmt.Sprintf("%.1024q: %v", e.path, e.err) }
func (e *entryError) Unwrap() error { return e.err }

// within adds name to the front of the path in err.
func within(name string, err error) error {
	if inner, ok := errors.AsType[*entryError](err); ok {
		return &entryError{name + "/" + inner.path, inner.err}
	} else if err != nil {
		return &entryError{name, err}
	}
	return nil
}
