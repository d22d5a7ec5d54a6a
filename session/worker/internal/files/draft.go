package files

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/stagefile"
)

// maxWriterPause is the longest pause in closeWriter. The pauses double, so it waits about twice as long in all.
const maxWriterPause = 2 * time.Second

// draft is a new file beside its destination. Where the file system allows, it
// has no name, so that even SIGKILL leaves nothing behind.
type draft struct {
	dir       *os.File
	name      string // in dir; empty while the file has none, and once it is published
	unreserve func() // gives up name; nil if there has been none
	writer    *os.File
	reader    *os.File // outlasts writer; see closeWriter
}

// newDraft creates a draft beside destination. The kernel narrows perm by the umask or a default ACL.
func (s *Service) newDraft(destination string, perm uint32) (*draft, error) {
	dir, err := openParent(destination)
	if err != nil {
		return nil, err
	}
	s.sweeper.Sweep(fd(dir))
	d := &draft{dir: dir}
	// File systems refuse O_TMPFILE with various errors, so any error falls back to a named file. A real obstacle fails that too.
	if s.namedStages || d.createUnnamed(perm) != nil {
		if err := d.createNamed(perm); err != nil {
			return nil, errors.Join(err, d.discard())
		}
	}
	// If the file system has no locks, closeWriter just does not wait.
	_ = unix.Flock(fd(d.writer), unix.LOCK_EX|unix.LOCK_NB)
	return d, nil
}

func (d *draft) createUnnamed(perm uint32) (err error) {
	if d.writer, err = stagefile.Create(fd(d.dir), perm); err != nil {
		return err
	}
	if d.reader, err = openAt(unix.AT_FDCWD, procPath(d.writer), unix.O_RDONLY, 0); err != nil {
		release(d.writer)
	}
	return err
}

func (d *draft) createNamed(perm uint32) (err error) {
	name := d.reserveName()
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
			return stagefile.Link(d.reader, unix.AT_FDCWD, path)
		}
		// Only rename replaces, and it needs a name to start from.
		name := d.reserveName()
		if err := stagefile.Link(d.reader, fd(d.dir), name); err != nil {
			return err
		}
		d.name = name
	}
	if err := rename(fd(d.dir), d.name, path, replace); err != nil {
		return err
	}
	d.name = ""
	d.unreserve() // which frees a descriptor for the sync that follows
	return nil
}

func (d *draft) reserveName() (name string) {
	if d.unreserve != nil {
		d.unreserve()
	}
	name, d.unreserve = stagefile.Reserve(fd(d.dir))
	return name
}

// discard closes the draft, and deletes it unless it was published. It may be repeated.
func (d *draft) discard() error {
	release(d.writer)
	release(d.reader)
	defer release(d.dir)
	if d.unreserve != nil {
		defer d.unreserve()
	}
	name := d.name
	if d.name = ""; name == "" {
		return nil
	}
	if err := unlinkAt(d.dir, name, 0); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}

func procPath(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(fd(file)) }
