// Package payload copies chosen files for a sandbox to see.
package payload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	maxEntries = 10_000
	maxBytes   = 1 << 30
)

// A Payload is a list of files and directories that passed every check.
type Payload struct {
	base string
	// entries has each directory before what lies in it.
	entries []entry
	bytes   int64
}

type entry struct {
	name string // relative to the base
	info fs.FileInfo
}

// Size returns how many entries there are, and how many bytes in files.
func (p *Payload) Size() (entries int, bytes int64) { return len(p.entries), p.bytes }

func refuse(name string, cause error) error {
	if failure, ok := errors.AsType[*fs.PathError](cause); ok {
		cause = failure.Err
	}
	if errors.Is(cause, fs.ErrNotExist) {
		return fmt.Errorf("--payload: %q does not exist", name)
	}
	return &Refusal{name, cause}
}

// A Refusal is a file that cannot be in a payload.
type Refusal struct {
	Name  string
	Cause error
}

func (r *Refusal) Unwrap() error { return r.Cause }

func (r *Refusal) Error() string {
	return fmt.Sprintf("--payload: %q: %v; to show a folder without copying it, use --mount type=bind,source=FOLDER,destination=/workspace,readonly", r.Name, r.Cause)
}

// Survey lists what selections name in the directory base. It reads no file, and writes nothing.
func Survey(base string, selections []string) (*Payload, error) {
	names, err := localNames(base, selections)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(base)
	if err != nil {
		return nil, refuse(base, err)
	}
	defer root.Close()
	p := &Payload{base: base}
	for _, name := range names {
		if err := p.addParents(root, name); err != nil {
			return nil, err
		}
		if err := p.addTree(root, name); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func localNames(base string, selections []string) ([]string, error) {
	var names []string
	for _, selection := range selections {
		if selection == "" {
			return nil, errors.New("--payload needs a path: . is the current folder")
		}
		name := filepath.Clean(selection)
		if filepath.IsAbs(name) {
			name, _ = filepath.Rel(base, name) // cannot fail: both are absolute
		}
		if !filepath.IsLocal(name) {
			return nil, refuse(selection, errors.New("it lies outside the current folder"))
		}
		if i := slices.IndexFunc(names, func(other string) bool { return contains(other, name) || contains(name, other) }); i >= 0 {
			return nil, refuse(selection, fmt.Errorf("it overlaps %q", selections[i]))
		}
		names = append(names, name)
	}
	return names, nil
}

func contains(directory, name string) bool {
	return directory == "." || strings.HasPrefix(name+"/", directory+"/")
}

func (p *Payload) addParents(root *os.Root, name string) error {
	parent := filepath.Dir(name)
	if parent == "." || slices.ContainsFunc(p.entries, func(e entry) bool { return e.name == parent }) {
		return nil
	}
	if err := p.addParents(root, parent); err != nil {
		return err
	}
	_, err := p.add(root, parent)
	return err
}

func (p *Payload) addTree(root *os.Root, name string) error {
	if name != "." {
		if info, err := p.add(root, name); err != nil || !info.IsDir() {
			return err
		}
	}
	directory, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return refuse(name, err)
	}
	// One more than fits is enough to refuse a directory of any size.
	children, err := directory.Readdirnames(maxEntries + 1)
	_ = directory.Close()
	if err != nil && !errors.Is(err, io.EOF) {
		return refuse(name, err)
	}
	slices.Sort(children)
	for _, child := range children {
		if err := p.addTree(root, filepath.Join(name, child)); err != nil {
			return err
		}
	}
	return nil
}

func (p *Payload) add(root *os.Root, name string) (fs.FileInfo, error) {
	info, err := root.Lstat(name)
	switch {
	case err != nil:
	case info.Mode()&fs.ModeSymlink != 0:
		err = errors.New("it is a symbolic link")
	case !info.IsDir() && !info.Mode().IsRegular():
		err = errors.New("it is neither a file nor a directory")
	case len(p.entries) == maxEntries:
		err = errors.New("with it there are more than 10,000 entries")
	case !info.IsDir() && info.Size() > maxBytes-p.bytes:
		err = errors.New("with it there is more than 1 GiB")
	}
	if err != nil {
		return nil, refuse(name, err)
	}
	if p.entries = append(p.entries, entry{name, info}); !info.IsDir() {
		p.bytes += info.Size()
	}
	return info, nil
}

// Stage makes the directory destination, with a copy that belongs to uid and
// gid. Nobody else may be able to reach destination. After an error it is gone.
func (p *Payload) Stage(ctx context.Context, destination string, uid, gid int) (err error) {
	root, err := os.OpenRoot(p.base)
	if err != nil {
		return refuse(p.base, err)
	}
	defer root.Close()
	if err := os.Mkdir(destination, 0o700); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(destination))
		}
	}()
	for _, e := range p.entries {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := e.copy(root, filepath.Join(destination, e.name)); err != nil {
			return refuse(e.name, err)
		}
	}
	// Only now, since making an entry changes its directory's time.
	for _, e := range p.entries {
		if err := e.setAttributes(filepath.Join(destination, e.name), uid, gid); err != nil {
			return refuse(e.name, err)
		}
	}
	return errors.Join(os.Chmod(destination, 0o755), os.Chown(destination, uid, gid))
}

func (e entry) copy(root *os.Root, target string) error {
	if e.info.IsDir() {
		return os.Mkdir(target, 0o700)
	}
	// O_NONBLOCK: it may have become a FIFO.
	source, err := root.OpenFile(e.name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	if now, err := source.Stat(); err != nil || !os.SameFile(now, e.info) || !now.Mode().IsRegular() {
		return errors.New("it was replaced while the payload was copied")
	}
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// A file that grows, such as this run's log, is taken as it was.
	_, err = io.Copy(file, io.LimitReader(source, e.info.Size()))
	return errors.Join(err, file.Close())
}

// setAttributes drops the set-ID bits, and lets the new owner read everything and remove it.
func (e entry) setAttributes(target string, uid, gid int) error {
	mode := e.info.Mode().Perm() | 0o400
	if e.info.IsDir() {
		mode |= 0o700
	}
	return errors.Join(os.Chmod(target, mode), os.Chtimes(target, e.info.ModTime(), e.info.ModTime()), os.Chown(target, uid, gid))
}
