package tartree

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"syscall"
	"time"

	"a13n-sandbox/proto/nofollow"
	"a13n-sandbox/proto/subpath"
)

// A cursor holds open the directories from a Target's top down to one place. It
// keeps them writable while it is in them, and settles each as it leaves.
type cursor struct {
	levels []level
	// enter opens a directory in another.
	enter func(nofollow.Dir, string) (nofollow.Dir, error)
	// times has the time that the stream gave each directory, which it may enter again.
	times map[string]time.Time
}

type level struct {
	dir  nofollow.Dir
	name string
	// mode is what it has now, and final what it is left with.
	mode, final uint32
	// isSwept says that it has no stage file of a writer that is gone.
	isSwept bool
}

func (c *cursor) current() *level { return &c.levels[len(c.levels)-1] }

// push takes over dir.
func (c *cursor) push(dir nofollow.Dir, name string) error {
	stat, err := dir.Stat()
	if err != nil {
		dir.Close()
		return err
	}
	mode := stat.Mode &^ syscall.S_IFMT
	entered := level{dir: dir, name: name, mode: mode, final: mode}
	// If this fails, so will whatever needed it.
	if mode&0o700 != 0o700 && dir.Chmod(mode|0o700) == nil {
		entered.mode |= 0o700
	}
	c.levels = append(c.levels, entered)
	return nil
}

func (c *cursor) pop() error {
	left := *c.current()
	c.levels = c.levels[:len(c.levels)-1]
	defer left.dir.Close()

	var timeErr, modeErr error
	if modified, ok := c.times[left.name]; ok {
		timeErr = left.dir.SetModified(".", modified)
	}
	if left.final != left.mode {
		modeErr = left.dir.Chmod(left.final)
	}
	for _, err := range []error{timeErr, modeErr} {
		// Someone else's directory can take entries, but stays as its owner has it.
		if err != nil && !errors.Is(err, syscall.EPERM) {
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
func (c *cursor) moveTo(name string, mode uint32) error {
	for len(c.levels) > 1 && !subpath.Within(c.current().name, name) {
		if err := c.pop(); err != nil {
			return err
		}
	}
	if name == c.current().name {
		return nil
	}
	for base := range strings.SplitSeq(strings.TrimPrefix(name, c.current().name+"/"), "/") {
		if err := c.descend(base, mode); err != nil {
			return err
		}
	}
	return nil
}

func (c *cursor) descend(base string, mode uint32) error {
	if len(c.levels) > maxDepth {
		return depthError{}
	}
	parent := c.current()
	name := path.Join(parent.name, base)
	dir, err := c.enter(parent.dir, base)
	isNew := false
	if errors.Is(err, syscall.ENOENT) && mode != 0 {
		err = parent.dir.Mkdir(base, mode)
		if isNew = err == nil; isNew || errors.Is(err, fs.ErrExist) {
			dir, err = c.enter(parent.dir, base)
		}
	}
	switch {
	case errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ELOOP):
		return fmt.Errorf("%s is a file or a link: %w", printable(name), syscall.ENOTDIR)
	case errors.Is(err, syscall.EXDEV):
		return fmt.Errorf("%s is another mount: %w", printable(name), err)
	case err != nil:
		return err
	}
	if err = c.push(dir, name); err == nil {
		c.current().isSwept = isNew
	}
	return err
}
