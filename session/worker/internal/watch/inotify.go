package watch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"iter"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

var (
	errNoWatches   = errors.New("the account has run out of inotify watches: ignore more directories, or raise the sysctl fs.inotify.max_user_watches")
	errNoInstances = errors.New("the account has run out of inotify instances or descriptors: close a watch, or raise the sysctl fs.inotify.max_user_instances")
)

// An inotify is one kernel queue. close may be called at any time, and fails every other call.
type inotify struct {
	file   *os.File
	conn   syscall.RawConn
	buffer []byte
}

// A notice is one inotify event.
type notice struct {
	id   int
	mask uint32
	name string // empty when it is about the watched directory itself
}

func (n notice) is(mask uint32) bool { return n.mask&mask != 0 }

func newInotify() (*inotify, error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if errors.Is(err, unix.EMFILE) {
		return nil, errNoInstances
	} else if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "inotify")
	conn, err := file.SyscallConn()
	if err != nil {
		file.Close()
		return nil, err
	}
	return &inotify{file: file, conn: conn, buffer: make([]byte, 64<<10)}, nil
}

func (i *inotify) close() { _ = i.file.Close() }

// add watches the directory at path. One that is watched already keeps its ID.
func (i *inotify) add(path string, mask uint32) (id int, err error) {
	mask |= unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW | unix.IN_MASK_ADD
	if closed := i.conn.Control(func(fd uintptr) { id, err = unix.InotifyAddWatch(int(fd), path, mask) }); closed != nil {
		return 0, closed
	}
	if errors.Is(err, unix.ENOSPC) {
		err = errNoWatches
	}
	return id, err
}

// remove ends a watch, unless the kernel has already.
func (i *inotify) remove(id int) {
	_ = i.conn.Control(func(fd uintptr) { _, _ = unix.InotifyRmWatch(int(fd), uint32(id)) })
}

// read waits for notices, which are valid until it is called again.
func (i *inotify) read() (iter.Seq[notice], error) {
	n, err := i.file.Read(i.buffer)
	return func(yield func(notice) bool) {
		for rest := i.buffer[:n]; len(rest) > 0; {
			id, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			if !yield(notice{int(id), mask, string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00"))}) {
				return
			}
			rest = rest[end:]
		}
	}, err
}
