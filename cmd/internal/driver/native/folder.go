//go:build linux

package native

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userns"
)

// In the data directory.
const (
	sandboxesName = "sandboxes"
	// changesName has the marks: for each folder that is being changed, a link whose text is the sandbox's name.
	changesName = "changes"
)

// In a folder.
const (
	recordName = "record.json"
	// nextRecordName is a record that is yet to be renamed.
	nextRecordName = "record.next"
	// nameName is a link whose text is the sandbox's name, for when the record cannot be read.
	nameName        = "name"
	checkpointsName = "checkpoints"
)

// A folder has all the files of one sandbox. Whoever changes it holds the lock of that name.
type folder struct{ data, name string }

func (d *Driver) folderOf(name string) folder { return folder{d.data, sandbox.SafeName(name)} }

// parent is where jobs start.
func (f folder) parent() string { return filepath.Join(f.data, sandboxesName) }

func (f folder) path(names ...string) string {
	return filepath.Join(f.parent(), f.name, filepath.Join(names...))
}

// forJob is path, as a job reaches it: the namespace's root may be unable to walk to the parent.
func (f folder) forJob(name string) string { return filepath.Join(f.name, name) }

func (f folder) markPath() string { return filepath.Join(f.data, changesName, f.name) }

// mark comes before the first part of a change.
func (f folder) mark(name string) error {
	return inSharedDirectory(filepath.Dir(f.markPath()), func() error { return os.Symlink(name, f.markPath()) })
}

func (f folder) unmark() error {
	if err := os.Remove(f.markPath()); err != nil && !isAbsent(err) {
		return err
	}
	_ = os.Remove(filepath.Dir(f.markPath())) // unless it has another
	return nil
}

// inSharedDirectory makes an entry, unless it exists, in a directory that whoever leaves it empty removes.
func inSharedDirectory(directory string, create func() error) (err error) {
	const tries = 100
	for range tries {
		if err = create(); err == nil || errors.Is(err, fs.ErrExist) {
			return nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.MkdirAll(directory, 0o700); err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return err
}

// create makes the folder of a new sandbox.
func (f folder) create(name string, m userns.Mapping) error {
	if err := inSharedDirectory(f.parent(), func() error { return os.Mkdir(f.path(), 0o700) }); err != nil {
		return err
	}
	if err := os.Symlink(name, f.path(nameName)); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return cmp.Or(m.Give(f.parent()), m.Give(f.path()))
}

// makeFor makes a directory that the namespace's root can use, unless it exists.
func makeFor(m userns.Mapping, directory string) error {
	if err := os.Mkdir(directory, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return m.Give(directory)
}

// adopt makes the next record the sandbox's. isDone tells whether it is, even with an error.
func (f folder) adopt() (isDone bool, _ error) {
	if err := os.Rename(f.path(nextRecordName), f.path(recordName)); err != nil {
		return false, err
	}
	return true, syncDirectory(f.path())
}

func syncDirectory(path string) error {
	directory, err := os.Open(path)
	if err != nil {
		return err
	}
	defer directory.Close()
	return directory.Sync()
}

// tidy ends and removes all that the record does not name, which is everything if there is none, and then the mark.
func (f folder) tidy(ctx context.Context) error {
	r, err := readRecord(f.path(recordName))
	if isAbsent(err) {
		m, err := userns.Find()
		if err != nil {
			return err
		}
		return f.remove(ctx, m)
	} else if err != nil {
		return err // nothing tells which generation is current. A delete removes them all.
	}
	generations, err := f.generations()
	for _, g := range generations {
		if r.Former != nil && g.name == r.Former.Generation {
			err = errors.Join(err, g.end(ctx))
		} else if g.name != r.Generation {
			err = errors.Join(err, g.remove(ctx, r.Mapping))
		}
	}
	// A checkpoint that the record does not name stays, since later ones may share its contents.
	unfinished, _ := os.ReadDir(f.path(checkpointsName))
	for _, entry := range unfinished {
		if strings.HasPrefix(entry.Name(), ".") {
			err = errors.Join(err, os.Remove(f.path(checkpointsName, entry.Name())))
		}
	}
	if removal := os.Remove(f.path(nextRecordName)); !isAbsent(removal) {
		err = errors.Join(err, removal)
	}
	if err != nil {
		return err
	}
	return f.unmark()
}

// remove is tidy for a folder that has no record.
func (f folder) remove(ctx context.Context, m userns.Mapping) error {
	if err := f.endAll(ctx); err != nil {
		return err
	}
	if err := m.RemoveAll(ctx, f.path()); err != nil {
		return err
	}
	_ = os.Remove(f.parent()) // unless it has another
	sandbox.Step(ctx, "files removed")
	return f.unmark()
}

func (f folder) endAll(ctx context.Context) error {
	generations, err := f.generations()
	for _, g := range generations {
		err = errors.Join(err, g.end(ctx))
	}
	return err
}

func (f folder) generations() (generations []generation, _ error) {
	entries, err := os.ReadDir(f.path())
	if isAbsent(err) {
		return nil, nil
	}
	for _, entry := range entries {
		if isGenerationName(entry.Name()) {
			generations = append(generations, generation{f, entry.Name()})
		}
	}
	return generations, err
}
