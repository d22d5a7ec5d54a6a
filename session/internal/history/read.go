package history

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// errReplaced means that a name became something else between two calls.
var errReplaced = errors.New("it has just been replaced")

// A reader turns what is on disk into entries, and stores their contents.
type reader struct {
	ctx      context.Context
	contents *contents
	// largest is the size above which a new content is not kept.
	largest int64
}

func entryOf(status *unix.Statx_t) *entry {
	e := &entry{mode: uint32(status.Mode), uid: status.Uid, gid: status.Gid}
	switch e.kind() {
	case unix.S_IFDIR:
		return e
	case unix.S_IFREG:
		e.size = int64(status.Size)
	case unix.S_IFCHR, unix.S_IFBLK:
		e.device = unix.Mkdev(status.Rdev_major, status.Rdev_minor)
	}
	e.modified = unix.Timespec{Sec: status.Mtime.Sec, Nsec: int64(status.Mtime.Nsec)}
	return e
}

// read returns the entry of anything but a directory, and updates status if it opens the file. last is the name's previous entry, or nil.
func (r reader) read(at place, status *unix.Statx_t, last *entry) (e *entry, err error) {
	if e = entryOf(status); e.kind() == unix.S_IFLNK {
		var target [unix.PathMax]byte
		n, err := unix.Readlinkat(at.directory, at.name, target[:])
		if errors.Is(err, unix.EINVAL) {
			err = errReplaced
		}
		e.target = string(target[:max(n, 0)])
		return e, err
	} else if !e.isFile() {
		return e, nil
	}
	fd, err := at.open(unix.O_RDONLY)
	if errors.Is(err, unix.EACCES) {
		return e, nil
	} else if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	if *status, err = (place{directory: fd}).status(); err != nil {
		return nil, err
	} else if e = entryOf(status); !e.isFile() {
		return nil, errReplaced
	}
	if e.attributes, err = readAttributes(fd); err != nil {
		return nil, err
	}
	return e, r.keep(fd, e, last)
}

// keep stores the content of e, and fills in its sum, unless it is too large.
func (r reader) keep(fd int, e, last *entry) (err error) {
	whole := func() io.Reader { return io.NewSectionReader(descriptor(fd), 0, e.size) }
	isLarge := e.size > chunkBytes
	if last.isUnkept() && sameContent(last, e) && e.size > r.largest {
		return nil
	}
	if last.isKept() && last.size == e.size && (isLarge || e.size > r.largest) {
		// The content is probably unchanged, so hash it first, to avoid copying it.
		sum, size, err := hashCopy(r.ctx, io.Discard, whole())
		if err != nil || r.contents.has(sum) {
			e.sum, e.size = sum, size
			return err
		}
	}
	switch {
	case e.size > r.largest || isLarge && !r.contents.hasRoomFor(e.size):
		return nil
	case isLarge:
		e.sum, e.size, err = r.contents.addLarge(r.ctx, whole())
		return err
	}
	chunk := chunks.Get().(*[chunkBytes]byte)
	defer chunks.Put(chunk)
	n, err := descriptor(fd).ReadAt(chunk[:e.size], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	e.size = int64(n)
	e.sum, err = r.contents.addSmall(chunk[:n])
	return err
}

// A descriptor reads a file without os.File, which would cost extra system calls for each small file.
type descriptor int

func (fd descriptor) ReadAt(p []byte, offset int64) (n int, _ error) {
	for n < len(p) {
		switch count, err := unix.Pread(int(fd), p[n:], offset+int64(n)); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return n, err
		case count == 0:
			return n, io.EOF
		default:
			n += count
		}
	}
	return n, nil
}

// readDirectory returns the entry of a directory that is open.
func readDirectory(fd int) (*entry, error) {
	status, err := place{directory: fd}.status()
	if err != nil {
		return nil, err
	}
	e := entryOf(&status)
	e.attributes, err = readAttributes(fd)
	return e, err
}

func readNames(fd int) (names []string, _ error) {
	chunk := chunks.Get().(*[chunkBytes]byte)
	defer chunks.Put(chunk)
	for {
		n, err := unix.Getdents(fd, chunk[:])
		if errors.Is(err, unix.EINTR) {
			continue
		} else if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(chunk[:n], -1, names)
	}
}

type attribute struct{ name, value string }

// isKeptAttribute reports whether an extended attribute is recorded.
// The machine's security labels are not, nor are the overlay's and the daemon's own attributes.
func isKeptAttribute(name string) bool {
	if strings.HasPrefix(name, "user.") {
		return !strings.HasPrefix(name, "user.overlay.") && !strings.HasPrefix(name, "user.a13n.")
	}
	return name == "security.capability" || strings.HasPrefix(name, "system.posix_acl_")
}

// longestAttribute is Linux's limit on a value, and on a list of names.
const longestAttribute = 64 << 10

func attributeNames(fd int) ([]string, error) {
	if size, err := unix.Flistxattr(fd, nil); errors.Is(err, unix.ENOTSUP) || err == nil && size == 0 {
		return nil, nil
	}
	buffer := make([]byte, longestAttribute)
	size, err := unix.Flistxattr(fd, buffer)
	names := slices.Sorted(strings.SplitSeq(string(buffer[:max(size, 0)]), "\x00"))
	return slices.DeleteFunc(names, func(name string) bool { return !isKeptAttribute(name) }), err
}

func readAttributes(fd int) (string, error) {
	names, err := attributeNames(fd)
	if len(names) == 0 {
		return "", err
	}
	var attributes []attribute
	value := make([]byte, longestAttribute)
	for _, name := range names {
		// One may have been removed meanwhile, or be for an ID that this namespace lacks.
		if size, err := unix.Fgetxattr(fd, name, value); err == nil {
			attributes = append(attributes, attribute{name, string(value[:size])})
		}
	}
	return encodeAttributes(attributes), nil
}

func (c *codec) attribute(a *attribute) {
	c.text(&a.name)
	c.text(&a.value)
}

func encodeAttributes(attributes []attribute) string {
	if len(attributes) == 0 {
		return ""
	}
	c := new(codec)
	list(c, &attributes, c.attribute)
	return string(c.bytes)
}

func decodeAttributes(text string) (attributes []attribute) {
	c := &codec{bytes: []byte(text), isReading: true}
	list(c, &attributes, c.attribute)
	return slices.DeleteFunc(attributes, func(a attribute) bool { return !isKeptAttribute(a.name) })
}
