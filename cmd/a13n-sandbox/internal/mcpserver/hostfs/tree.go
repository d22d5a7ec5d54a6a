package hostfs

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/archive/tartree"
)

// A Tally counts the regular files of a copy, and their bytes.
type Tally func(bytes int64)

func (p Place) openDirectory(name string) (*os.File, error) {
	directory, err := p.Folder.root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	return directory, p.explain(err)
}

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
func (p Place) Join(base string) Place { return Place{p.Folder, filepath.Join(p.Name, base)} }

// PackTree writes the directory p to w as package archive would.
func (p Place) PackTree(ctx context.Context, w io.Writer, tally Tally) error {
	directory, err := p.openDirectory(p.Name)
	if err != nil {
		return err
	}
	defer directory.Close()
	top := &tartree.Entry{Dir: int(directory.Fd()), Base: ".", Name: "."}
	if err := unix.Fstat(top.Dir, &top.Stat); err != nil {
		return err
	}
	stream := tartree.NewWriter(ctx, w)
	var pack func(*tartree.Entry) error
	pack = func(e *tartree.Entry) error {
		switch err := stream.Add(e, nil); {
		case err != nil:
			return err
		case e.Type() == unix.S_IFDIR:
			return e.Each(pack)
		case e.Type() == unix.S_IFREG:
			tally(e.Stat.Size)
		}
		return nil
	}
	if err := pack(top); err != nil {
		return err
	}
	return stream.Close()
}

// OpenFile opens the regular file p. The caller closes it.
func (p Place) OpenFile() (*os.File, fs.FileInfo, error) {
	// O_NONBLOCK: a FIFO with no writer would park this thread.
	file, err := p.Folder.root.OpenFile(p.Name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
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

// Unpack writes a stream of archive.read to p, and makes p's parents. A tree merges
// into a directory that is there. Whatever the stream holds, nothing else is written.
func (p Place) Unpack(ctx context.Context, r io.Reader, isTree bool, tally Tally) error {
	directory := p.Name
	if !isTree {
		directory = filepath.Dir(p.Name)
	}
	target, err := p.openTarget(directory)
	if err != nil {
		return err
	}
	err = tartree.Read(ctx, r, func(header *tar.Header, content io.Reader) error {
		switch {
		case isTree && header.Name == ".":
			return nil // the folder's own mode is not the sandbox's to set
		case isTree:
		case header.Typeflag == tar.TypeDir, header.Typeflag == tar.TypeLink:
			return errors.New("the daemon sent something other than was asked for")
		default:
			header.Name = filepath.Base(p.Name)
		}
		if header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeLink {
			tally(header.Size)
		}
		return target.Put(header, content)
	})
	return errors.Join(err, target.Close())
}

func (p Place) openTarget(name string) (*tartree.Target, error) {
	if !p.Folder.Writable {
		return nil, fmt.Errorf("this server offers %q only for reading", p.Folder.Path)
	}
	if err := p.Folder.root.MkdirAll(name, 0o777); err != nil {
		return nil, p.explain(err)
	}
	directory, err := p.openDirectory(name)
	if err != nil {
		return nil, err
	}
	defer directory.Close()
	fd, err := unix.FcntlInt(directory.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return tartree.NewTarget(fd)
}
