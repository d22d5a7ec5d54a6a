//go:build linux

package native

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
)

// A Driver keeps the user's native sandboxes.
type Driver struct {
	// Located has the place of each image or preset that a Spec names by another system's path.
	Located map[string]string
	// Hidden are paths that no sandbox of [sandbox.HostImage] has.
	Hidden []string

	config userconfig.Config
	// data is valid unless noData says why the user has no data directory.
	data   string
	noData error
}

// New touches nothing.
func New(config userconfig.Config) *Driver {
	d := &Driver{config: config}
	d.data, d.noData = hostpath.Data()
	return d
}

// List implements sandbox.Driver.
func (d *Driver) List(context.Context) (places []sandbox.Place, _ error) {
	found, err := d.list()
	for _, p := range found {
		places = append(places, p)
	}
	return places, err
}

func (d *Driver) list() (places []*place, _ error) {
	entries, err := d.readDirectory(sandboxesName)
	for _, entry := range entries {
		if p := d.load(folder{d.data, entry.Name()}, ""); p != nil {
			places = append(places, p)
		}
	}
	return places, err
}

// Find implements sandbox.Driver.
func (d *Driver) Find(_ context.Context, name string) (sandbox.Place, error) {
	if d.noData == nil {
		if p := d.load(d.folderOf(name), name); p != nil {
			return p, nil
		}
	}
	return nil, fmt.Errorf("%w named %q", sandbox.ErrNotFound, name)
}

// Leftovers reads only the marks, and so costs the same however many sandboxes there are.
func (d *Driver) Leftovers(context.Context) (leftovers []sandbox.Leftover, _ error) {
	entries, err := d.readDirectory(changesName)
	for _, entry := range entries {
		f := folder{d.data, entry.Name()}
		if name, err := os.Readlink(f.markPath()); err == nil && d.folderOf(name) == f {
			leftovers = append(leftovers, sandbox.Leftover{Name: name, Remove: f.tidy})
		}
	}
	return leftovers, err
}

// ImagesInUse returns the IDs of those that a sandbox or a checkpoint needs. A Draft holds its own.
// It fails if a record cannot be read, since that one may need any.
func (d *Driver) ImagesInUse(context.Context) (ids []string, _ error) {
	places, err := d.list()
	for _, p := range places {
		if p.err != nil {
			return nil, fmt.Errorf("cannot tell which images are in use: %w", p.err)
		}
		ids = append(ids, p.Root.Image)
		if f := p.record.Former; f != nil {
			ids = append(ids, f.Root.Image)
		}
		for _, c := range p.record.Checkpoints {
			ids = append(ids, c.Root.Image)
		}
	}
	return ids, err
}

func (d *Driver) readDirectory(name string) ([]os.DirEntry, error) {
	if d.noData != nil {
		return nil, nil //nolint:nilerr // a user with no data directory has no sandbox
	}
	entries, err := os.ReadDir(filepath.Join(d.data, name))
	if isAbsent(err) {
		return nil, nil
	}
	return entries, err
}

// isAbsent also takes a path below a file: a service's HOME may be /dev/null.
func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
