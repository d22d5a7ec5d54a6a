package tartree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"a13n-sandbox/proto/nofollow"
	"a13n-sandbox/proto/stagefile"
)

// A Target is a directory that entries are unpacked into.
type Target struct {
	at      cursor
	buffer  []byte
	sweeper stagefile.Sweeper
}

// OpenTarget opens the directory at path.
func OpenTarget(path string) (*Target, error) {
	top, err := nofollow.OpenDir(path)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return newTarget(top, nofollow.Dir.Enter)
}

// newTarget takes over top.
func newTarget(top nofollow.Dir, enter func(nofollow.Dir, string) (nofollow.Dir, error)) (*Target, error) {
	t := &Target{at: cursor{enter: enter, times: map[string]time.Time{}}, buffer: make([]byte, bufferBytes)}
	if err := t.at.push(top, "."); err != nil {
		return nil, err
	}
	return t, nil
}

// Close gives the directories that are still open their modes and times.
func (t *Target) Close() error { return t.at.close() }

// Enter opens the directory name, and makes it if need be. The Dir is t's,
// and valid until its next call.
func (t *Target) Enter(name string) (nofollow.Dir, error) {
	name, err := cleanName(name)
	if err == nil {
		err = t.at.moveTo(name, 0o777)
	}
	return t.at.current().dir, err
}

// Put writes an entry that came from Read.
func (t *Target) Put(header *tar.Header, content io.Reader) error {
	dir, err := t.Enter(path.Dir(header.Name))
	if err != nil {
		return err
	}
	if here := t.at.current(); !here.isSwept {
		here.isSwept = true
		t.sweeper.Sweep(dir.FD())
	}
	base := path.Base(header.Name)
	switch {
	case header.Typeflag == tar.TypeDir:
		return t.putDirectory(header)
	case base == ".":
		return syscall.EISDIR
	case header.Typeflag == tar.TypeLink:
		return t.putHardLink(dir, base, header.Linkname)
	case header.Typeflag == tar.TypeSymlink:
		return place(dir, base, func(name string) error {
			if err := dir.Symlink(header.Linkname, name); err != nil {
				return err
			}
			return removeOnError(dir, name, dir.SetModified(name, header.ModTime))
		})
	default:
		return t.putFile(dir, base, header, content)
	}
}

// putFile gives the file its name last, so that not even a kill leaves a part of it there.
func (t *Target) putFile(dir nofollow.Dir, base string, header *tar.Header, content io.Reader) error {
	file, err := stagefile.Create(dir.FD(), 0o600)
	if err != nil {
		return stage(dir, base, func(name string) error {
			file, err := dir.Open(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			if err != nil {
				return err
			}
			if err := errors.Join(t.fill(file, header, content), file.Close()); err != nil {
				return err
			}
			return dir.SetModified(name, header.ModTime)
		})
	}
	if err = t.fill(file, header, content); err == nil {
		err = place(dir, base, func(name string) error {
			if err := stagefile.Link(file, dir.FD(), name); err != nil {
				return err
			}
			return removeOnError(dir, name, dir.SetModified(name, header.ModTime))
		})
	}
	return errors.Join(err, file.Close())
}

func (t *Target) putDirectory(header *tar.Header) error {
	if err := t.at.moveTo(header.Name, 0o700); err != nil {
		return err
	}
	entered := t.at.current()
	// A directory that a group shares stays so.
	entered.final = uint32(header.Mode&keptMode) | entered.mode&syscall.S_ISGID
	t.at.times[entered.name] = header.ModTime
	return nil
}

func (t *Target) fill(file *os.File, header *tar.Header, content io.Reader) error {
	// The wrapper hides ReadFrom, which would allocate a buffer for each file.
	if _, err := io.CopyBuffer(struct{ io.Writer }{file}, content, t.buffer); err != nil {
		return err
	}
	return file.Chmod(header.FileInfo().Mode() & (fs.ModePerm | fs.ModeSticky))
}

func (t *Target) putHardLink(dir nofollow.Dir, base, source string) error {
	top, err := t.at.enter(t.at.levels[0].dir, ".")
	if err != nil {
		return err
	}
	from := cursor{enter: t.at.enter, levels: []level{{dir: top, name: "."}}}
	if source, err = cleanName(source); err == nil {
		err = from.moveTo(path.Dir(source), 0)
	}
	if err == nil {
		err = place(dir, base, func(name string) error {
			return dir.Link(from.current().dir, path.Base(source), name)
		})
	}
	if err = errors.Join(err, from.close()); err != nil {
		return fmt.Errorf("link to %s: %w", printable(source), err)
	}
	return nil
}

// place has create make base in one step, or stages it if base exists.
func place(dir nofollow.Dir, base string, create func(name string) error) error {
	if err := create(base); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return stage(dir, base, create)
}

// stage has create make a stage file beside base, which takes its place once it is whole.
func stage(dir nofollow.Dir, base string, create func(name string) error) error {
	name, release := stagefile.Reserve(dir.FD())
	defer release()
	// Also after a rename, which does nothing when both names are of one file.
	defer dir.Remove(name) //nolint:errcheck // it is usually gone
	if err := create(name); err != nil {
		return err
	}
	return dir.Rename(name, base)
}

func removeOnError(dir nofollow.Dir, name string, err error) error {
	if err != nil {
		_ = dir.Remove(name)
	}
	return err
}
