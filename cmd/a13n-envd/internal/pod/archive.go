package pod

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"a13n-sandbox/proto/archive/tartree"
)

const bufferBytes = 256 << 10

// pack writes the files, directories and links in directory as a tar stream, with their owners. It omits the top-level names in leftOut.
func pack(to io.Writer, directory string, leftOut []string) error {
	root, err := os.OpenRoot(directory)
	if err != nil {
		return err
	}
	defer root.Close()
	out := bufio.NewWriterSize(to, bufferBytes)
	p := packer{tar: tar.NewWriter(out), leftOut: leftOut, linked: map[[2]uint64]string{}}
	if err := p.add(root, ".", "."); err != nil {
		return err
	}
	return cmp.Or(p.tar.Close(), out.Flush())
}

type packer struct {
	tar     *tar.Writer
	leftOut []string
	// linked has the first name of each file that has several, by its device and inode.
	linked map[[2]uint64]string
}

// add packs the entry base of parent as name. Each directory is a Root of its own, so no link leads out of it.
func (p *packer) add(parent *os.Root, base, name string) error {
	info, err := parent.Lstat(base)
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	header := &tar.Header{Name: name, Mode: int64(stat.Mode &^ syscall.S_IFMT), Uid: int(stat.Uid), Gid: int(stat.Gid), ModTime: info.ModTime(), Format: tar.FormatPAX}
	switch inode := [2]uint64{stat.Dev, stat.Ino}; {
	case info.IsDir():
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
		return p.addDirectory(parent, base, header)
	case info.Mode().Type() == fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = parent.Readlink(base); err != nil {
			return err
		}
		return p.tar.WriteHeader(header)
	case !info.Mode().IsRegular():
		return nil
	case p.linked[inode] != "":
		header.Typeflag, header.Linkname = tar.TypeLink, p.linked[inode]
		return p.tar.WriteHeader(header)
	case stat.Nlink > 1:
		p.linked[inode] = name
	}
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	return p.addFile(parent, base, header)
}

func (p *packer) addDirectory(parent *os.Root, base string, header *tar.Header) error {
	directory, err := parent.OpenRoot(base)
	if err != nil {
		return err
	}
	defer directory.Close()
	entries, err := fs.ReadDir(directory.FS(), ".")
	if err = cmp.Or(err, p.tar.WriteHeader(header)); err != nil {
		return err
	}
	for _, entry := range entries {
		if name := filepath.Join(header.Name, entry.Name()); !slices.Contains(p.leftOut, name) {
			if err := p.add(directory, entry.Name(), name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *packer) addFile(parent *os.Root, base string, header *tar.Header) error {
	// O_NONBLOCK: a FIFO that has taken the file's place would park this thread.
	file, err := parent.OpenFile(base, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("pack %q: %w", header.Name, err)
	}
	defer file.Close()
	if err = p.tar.WriteHeader(header); err == nil {
		_, err = io.CopyN(p.tar, file, header.Size)
	}
	return err
}

// unpack puts the entries of a tar stream in directory, in place of any that have their names. Only root keeps their owners.
func unpack(from io.Reader, directory string) error {
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(directory)
	if err != nil {
		return err
	}
	defer root.Close()
	var directories []*tar.Header
	err = tartree.Read(context.Background(), from, func(header *tar.Header, content io.Reader) error {
		if header.Typeflag == tar.TypeDir {
			directories = append(directories, header)
			return root.MkdirAll(header.Name, 0o700)
		} else if err := put(root, header, content); err != nil || header.Typeflag == tar.TypeLink {
			return err
		}
		return describe(root, header)
	})
	// Set the directories' attributes last, since each new entry changes its directory's time, and a mode may forbid creating entries.
	for _, header := range slices.Backward(directories) {
		if err == nil && (header.Name != "." || os.Geteuid() == 0) {
			err = describe(root, header)
		}
	}
	return err
}

func put(root *os.Root, header *tar.Header, content io.Reader) error {
	switch err := root.RemoveAll(header.Name); {
	case err != nil:
		return err
	case header.Typeflag == tar.TypeSymlink:
		return root.Symlink(header.Linkname, header.Name)
	case header.Typeflag == tar.TypeLink:
		return root.Link(header.Linkname, header.Name)
	}
	file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// describe gives an entry the owner, mode and time in header. The owner comes first, since changing it clears the setuid bit.
func describe(root *os.Root, header *tar.Header) error {
	if os.Geteuid() == 0 {
		if err := root.Lchown(header.Name, header.Uid, header.Gid); err != nil {
			return err
		}
	}
	if header.Typeflag == tar.TypeSymlink {
		return nil
	}
	return cmp.Or(root.Chmod(header.Name, header.FileInfo().Mode()), root.Chtimes(header.Name, time.Time{}, header.ModTime))
}

// save packs directory into the file at path.
// It fails if that and the files beside it would exceed budget, since the kubelet would then evict the pod.
func save(directory, path string, budget int64) error {
	others, err := os.ReadDir(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		err = os.Mkdir(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	for _, other := range others {
		if info, err := other.Info(); err == nil && other.Name() != filepath.Base(path) {
			budget -= info.Size()
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(pack(&boundedWriter{file, budget}, directory, nil), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

var errNoRoom = errors.New("the sandbox's checkpoints would take more than its disk limit: fork it to go on with none")

type boundedWriter struct {
	to   io.Writer
	left int64
}

func (w *boundedWriter) Write(p []byte) (int, error) {
	if w.left -= int64(len(p)); w.left < 0 {
		return 0, errNoRoom
	}
	return w.to.Write(p)
}
