package tartree

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"a13n-sandbox/proto/subpath"

	"golang.org/x/sys/unix"
)

// A cursor holds open the directories from a Target's top down to one place. It
// keeps them writable while it is in them, and settles each as it leaves.
type cursor struct {
	levels []level
	// times has the time that the stream gave each directory, which it may enter again.
	times map[string]time.Time
}

type level struct {
	fd   int
	name string
	// mode is what it has now, and final what it is left with.
	mode, final uint32
	// isSwept says that it has no stage file of a writer that is gone.
	isSwept bool
}

func (c *cursor) current() *level { return &c.levels[len(c.levels)-1] }

// push takes over fd.
func (c *cursor) push(fd int, name string) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		unix.Close(fd)
		return err
	}
	mode := uint32(stat.Mode) &^ unix.S_IFMT //nolint:unconvert // narrower on macOS
	entered := level{fd: fd, name: name, mode: mode, final: mode}
	// If this fails, so will whatever needed it.
	if mode&0o700 != 0o700 && chmodDirectory(fd, mode|0o700) == nil {
		entered.mode |= 0o700
	}
	c.levels = append(c.levels, entered)
	return nil
}

func (c *cursor) pop() error {
	left := *c.current()
	c.levels = c.levels[:len(c.levels)-1]
	defer unix.Close(left.fd)

	var timeErr, modeErr error
	if modified, ok := c.times[left.name]; ok {
		timeErr = setTime(left.fd, ".", modified)
	}
	if left.final != left.mode {
		modeErr = chmodDirectory(left.fd, left.final)
	}
	for _, err := range []error{timeErr, modeErr} {
		// Someone else's directory can take entries, but stays as its owner has it.
		if err != nil && !errors.Is(err, unix.EPERM) {
			return entryError("set the mode and time of", left.name, err)
		}
	}
	return nil
}

func (c *cursor) close() (err error) {
	for len(c.levels) > 0 {
		err = errors.Join(err, c.pop())
	}
	return err
}

// moveTo goes to the directory name. Those that are missing on the way are made
// with mode, unless that is zero.
func (c *cursor) moveTo(name string, mode uint32, sameMount bool) error {
	for len(c.levels) > 1 && !subpath.Within(c.current().name, name) {
		if err := c.pop(); err != nil {
			return err
		}
	}
	if name == c.current().name {
		return nil
	}
	for base := range strings.SplitSeq(strings.TrimPrefix(name, c.current().name+"/"), "/") {
		if err := c.descend(base, mode, sameMount); err != nil {
			return err
		}
	}
	return nil
}

func (c *cursor) descend(base string, mode uint32, sameMount bool) error {
	if len(c.levels) > maxDepth {
		return depthError{}
	}
	parent := c.current()
	name := path.Join(parent.name, base)
	fd, err := openDirectory(parent.fd, base, sameMount)
	isNew := false
	if errors.Is(err, unix.ENOENT) && mode != 0 {
		err = unix.Mkdirat(parent.fd, base, mode)
		if isNew = err == nil; isNew || errors.Is(err, unix.EEXIST) {
			fd, err = openDirectory(parent.fd, base, sameMount)
		}
	}
	switch {
	case errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ELOOP):
		return fmt.Errorf("%s is a file or a link: %w", printable(name), unix.ENOTDIR)
	case errors.Is(err, unix.EXDEV):
		return fmt.Errorf("%s is another mount: %w", printable(name), err)
	case err != nil:
		return err
	}
	if err = c.push(fd, name); err == nil {
		c.current().isSwept = isNew
	}
	return err
}

func setTime(dir int, name string, modified time.Time) error {
	written, err := unix.TimeToTimespec(modified)
	if err != nil {
		return err
	}
	times := []unix.Timespec{unix.NsecToTimespec(time.Now().UnixNano()), written}
	return unix.UtimesNanoAt(dir, name, times, unix.AT_SYMLINK_NOFOLLOW)
}
