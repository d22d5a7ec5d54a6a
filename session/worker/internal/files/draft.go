package files

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	stagePrefix = ".eip-stage-"
	// maxWriterPause ends the wait for copies of a write descriptor, after about twice as long in all.
	maxWriterPause = 2 * time.Second
)

// draft is a new file beside its destination. Where the file system allows, it
// has no name, so that even SIGKILL leaves nothing behind.
type draft struct {
	dir    *os.File
	name   string // in dir; empty while the file has none, and once it is published
	writer *os.File
	reader *os.File // outlasts writer; see closeWriter
}

// newDraft leaves it to the kernel to narrow perm by the umask or a default ACL.
func newDraft(destination string, perm uint32, named bool) (*draft, error) {
	dir, err := openParent(destination)
	if err != nil {
		return nil, err
	}
	d := &draft{dir: dir}
	// File systems refuse O_TMPFILE in various ways. A real obstacle stops the second try too.
	if named || d.createUnnamed(perm) != nil {
		if err := d.createNamed(perm); err != nil {
			return nil, errors.Join(err, d.discard())
		}
	}
	// Without locks we only lose the wait in closeWriter.
	_ = unix.Flock(fd(d.writer), unix.LOCK_EX|unix.LOCK_NB)
	return d, nil
}

func (d *draft) createUnnamed(perm uint32) (err error) {
	if d.writer, err = openAt(fd(d.dir), ".", unix.O_WRONLY|unix.O_TMPFILE, perm); err != nil {
		return err
	}
	// This also shows that /proc, which publish will need, is there.
	if d.reader, err = openAt(unix.AT_FDCWD, procPath(d.writer), unix.O_RDONLY, 0); err != nil {
		release(d.writer)
	}
	return err
}

func (d *draft) createNamed(perm uint32) (err error) {
	name := stageName()
	if d.writer, err = openAt(fd(d.dir), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, perm); err != nil {
		return err
	}
	d.name = name
	d.reader, err = openAt(fd(d.dir), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	return err
}

// closeWriter returns once no process has the file open for writing. A command
// forked meanwhile holds a copy of writer until it execs, and running the file
// before that fails with "text file busy". The lock taken in newDraft lasts as
// long as any copy does, so it tells us when they are gone.
func (d *draft) closeWriter(ctx context.Context) error {
	if err := d.writer.Close(); err != nil {
		return err
	}
	// A blocking flock could be neither cancelled nor bounded. If a stopped
	// child outlasts the wait, the content is complete all the same.
	for pause := 50 * time.Microsecond; pause < maxWriterPause; pause *= 2 {
		if err := unix.Flock(fd(d.reader), unix.LOCK_SH|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			_ = unix.Flock(fd(d.reader), unix.LOCK_UN) // or a forked copy of reader would keep it
			break
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
	return nil
}

// publish puts the file at path in one step.
func (d *draft) publish(path string, replace bool) error {
	if d.name == "" {
		if !replace {
			return d.link(unix.AT_FDCWD, path)
		}
		// Only rename replaces, and it needs a name to start from.
		name := stageName()
		if err := d.link(fd(d.dir), name); err != nil {
			return err
		}
		d.name = name
	}
	if err := rename(fd(d.dir), d.name, path, replace); err != nil {
		return err
	}
	d.name = ""
	return nil
}

func (d *draft) link(dir int, name string) error {
	return uninterrupted(func() error {
		return unix.Linkat(unix.AT_FDCWD, procPath(d.reader), dir, name, unix.AT_SYMLINK_FOLLOW)
	})
}

// discard closes the draft, and deletes it unless it was published. It may be repeated.
func (d *draft) discard() error {
	release(d.writer)
	release(d.reader)
	defer release(d.dir)
	name := d.name
	if d.name = ""; name == "" {
		return nil
	}
	if err := unlinkAt(d.dir, name, 0); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}

func stageName() string {
	var id [16]byte
	rand.Read(id[:])
	return stagePrefix + hex.EncodeToString(id[:])
}

func procPath(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(fd(file)) }
