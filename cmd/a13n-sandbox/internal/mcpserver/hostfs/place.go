package hostfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"a13n-sandbox/cmd/internal/copying"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/subpath"
)

// explain names the whole path, which an os.Root leaves out.
func (p Place) explain(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%q on the host: %w", p, failure.Err)
	}
	return err
}

// IsDirectory follows a link that stays in the folder.
func (p Place) IsDirectory() (bool, error) {
	info, err := p.Folder.root.Stat(p.Name)
	return err == nil && info.IsDir(), p.explain(err)
}

// Join returns the place of the entry base in the directory p.
func (p Place) Join(base string) Place { return Place{p.Folder, hostpath.Join(p.Name, base)} }

// RealPath returns where p leads. It is no proof that this lies in the folder.
func (p Place) RealPath() string {
	reached, _ := hostpath.Follow(p.String())
	return reached
}

// Tree returns the directory p as the source of a copy.
func (p Place) Tree(include []string) copying.Tree {
	return copying.Tree{Root: p.Folder.root, Name: p.Name, Path: p.RealPath(), Options: workspace.Options{Include: include}}
}

// IsCredential reports whether the file p would be left out of a copy of its folder.
func (p Place) IsCredential(ctx context.Context, include []string) (bool, error) {
	return workspace.IsCredential(ctx, p.Folder.root, p.Name, workspace.Options{Include: include})
}

// OpenFile opens the regular file p. The caller closes it.
func (p Place) OpenFile() (*os.File, fs.FileInfo, error) {
	// O_NONBLOCK: a FIFO with no writer would park this thread.
	file, err := p.Folder.root.OpenFile(p.Name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, p.explain(err)
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%q on the host is neither a file nor a directory", p)
	}
	if err != nil {
		_ = file.Close() // never read
		return nil, nil, err
	}
	return file, info, nil
}

// Destination returns p as the place of a copy, which follows no link from the folder down.
// The links on the way are resolved here, and for a tree the one at p itself too.
func (p Place) Destination(isTree bool) (copying.Place, error) {
	if !p.Folder.Writable {
		return copying.Place{}, fmt.Errorf("this server offers %q only for reading", p.Folder.Path)
	}
	directory, base := p, "."
	if !isTree {
		directory.Name, base = hostpath.Dir(p.Name), filepath.Base(p.Name)
	}
	if _, err := directory.IsDirectory(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return copying.Place{}, err
	}
	name, isWithin := subpath.Name(p.Folder.Path, directory.RealPath())
	if !isWithin {
		return copying.Place{}, fmt.Errorf("%q on the host escapes from its folder", p)
	}
	return copying.Place{Directory: p.Folder.Path, Name: hostpath.Join(name, base)}, nil
}
