package tartree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/stagefile"
)

// A Target is a directory that entries are unpacked into.
type Target struct {
	at        cursor
	sameMount bool
	buffer    []byte
	sweeper   stagefile.Sweeper
}

// OpenTarget opens the directory at path.
func OpenTarget(path string) (*Target, error) {
	fd, err := unix.Open(path, searchOnly|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return NewTarget(fd)
}

// NewTarget is [OpenTarget] for a directory that is already open. The Target
// closes fd, and so does an error.
func NewTarget(fd int) (*Target, error) { return newTarget(fd, false) }

func newTarget(fd int, sameMount bool) (*Target, error) {
	t := &Target{at: cursor{times: map[string]time.Time{}}, sameMount: sameMount, buffer: make([]byte, bufferBytes)}
	if err := t.at.push(fd, "."); err != nil {
		return nil, err
	}
	return t, nil
}

// Close gives the directories that are still open their modes and times.
func (t *Target) Close() error { return t.at.close() }

// Enter opens the directory name, and makes it if need be. The descriptor is t's,
// and valid until its next call.
func (t *Target) Enter(name string) (int, error) {
	name, err := cleanName(name)
	if err == nil {
		err = t.at.moveTo(name, 0o777, t.sameMount)
	}
	return t.at.current().fd, err
}

// Put writes an entry that came from Read.
func (t *Target) Put(header *tar.Header, content io.Reader) error {
	dir, err := t.Enter(path.Dir(header.Name))
	if err != nil {
		return err
	}
	if here := t.at.current(); !here.isSwept {
		here.isSwept = true
		t.sweeper.Sweep(dir)
	}
	base := path.Base(header.Name)
	switch {
	case header.Typeflag == tar.TypeDir:
		return t.putDirectory(header)
	case base == ".":
		return unix.EISDIR
	case header.Typeflag == tar.TypeLink:
		return t.putHardLink(dir, base, header.Linkname)
	case header.Typeflag == tar.TypeSymlink:
		return place(dir, base, func(name string) error {
			if err := unix.Symlinkat(header.Linkname, dir, name); err != nil {
				return err
			}
			return removeOnError(dir, name, setTime(dir, name, header.ModTime))
		})
	default:
		return t.putFile(dir, base, header, content)
	}
}

// putFile gives the file its name last, so that not even a kill leaves a part of it there.
func (t *Target) putFile(dir int, base string, header *tar.Header, content io.Reader) error {
	file, err := stagefile.Create(dir, 0o600)
	if err != nil {
		return stage(dir, base, func(name string) error {
			file, err := openFile(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
			if err != nil {
				return err
			}
			if err := errors.Join(t.fill(file, header, content), file.Close()); err != nil {
				return err
			}
			return setTime(dir, name, header.ModTime)
		})
	}
	if err = t.fill(file, header, content); err == nil {
		err = place(dir, base, func(name string) error {
			if err := stagefile.Link(file, dir, name); err != nil {
				return err
			}
			return removeOnError(dir, name, setTime(dir, name, header.ModTime))
		})
	}
	return errors.Join(err, file.Close())
}

func (t *Target) putDirectory(header *tar.Header) error {
	if err := t.at.moveTo(header.Name, 0o700, t.sameMount); err != nil {
		return err
	}
	entered := t.at.current()
	// A directory that a group shares stays so.
	entered.final = uint32(header.Mode&keptMode) | entered.mode&unix.S_ISGID
	t.at.times[entered.name] = header.ModTime
	return nil
}

func (t *Target) fill(file *os.File, header *tar.Header, content io.Reader) error {
	// The wrapper hides ReadFrom, which would allocate a buffer for each file.
	if _, err := io.CopyBuffer(struct{ io.Writer }{file}, content, t.buffer); err != nil {
		return err
	}
	return unix.Fchmod(int(file.Fd()), uint32(header.Mode&keptMode))
}

func (t *Target) putHardLink(dir int, base, source string) error {
	top, err := openDirectory(t.at.levels[0].fd, ".", t.sameMount)
	if err != nil {
		return err
	}
	from := cursor{levels: []level{{fd: top, name: "."}}}
	if source, err = cleanName(source); err == nil {
		err = from.moveTo(path.Dir(source), 0, t.sameMount)
	}
	if err == nil {
		err = place(dir, base, func(name string) error {
			return unix.Linkat(from.current().fd, path.Base(source), dir, name, 0)
		})
	}
	if err = errors.Join(err, from.close()); err != nil {
		return fmt.Errorf("link to %s: %w", printable(source), err)
	}
	return nil
}

// place has create make base in one step, or stages it if base exists.
func place(dir int, base string, create func(name string) error) error {
	if err := create(base); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return stage(dir, base, create)
}

// stage has create make a stage file beside base, which takes its place once it is whole.
func stage(dir int, base string, create func(name string) error) error {
	name, release := stagefile.Reserve(dir)
	defer release()
	// Also after a rename, which does nothing when both names are of one file.
	defer unix.Unlinkat(dir, name, 0) //nolint:errcheck // it is usually gone
	if err := create(name); err != nil {
		return err
	}
	return unix.Renameat(dir, name, dir, base)
}

func removeOnError(dir int, name string, err error) error {
	if err != nil {
		_ = unix.Unlinkat(dir, name, 0)
	}
	return err
}
