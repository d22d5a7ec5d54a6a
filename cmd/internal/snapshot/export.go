//go:build linux

package snapshot

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Export writes, as a tar stream, what an overlay of layers shows. The top layer comes first.
// mounts has the directories that cover an entry of its root, by that entry's name.
func Export(w io.Writer, layers []string, mounts map[string]string) error {
	out := bufio.NewWriterSize(w, 256<<10)
	x := &exporter{tar: tar.NewWriter(out), linked: map[[2]uint64]string{}}
	var tops []source
	for _, layer := range layers {
		tops = append(tops, source{unix.AT_FDCWD, layer})
	}
	if err := x.addAll("", tops, mounts); err != nil {
		return err
	}
	return errors.Join(x.tar.Close(), out.Flush())
}

type exporter struct {
	scratch
	tar *tar.Writer
	// linked has the first name of each file that has several.
	linked map[[2]uint64]string
}

// A source is an entry of one layer.
type source struct {
	dir  int
	name string
}

// addAll adds what lies in the directories, as prefix and its name.
func (x *exporter) addAll(prefix string, directories []source, mounts map[string]string) error {
	if strings.Count(prefix, "/") > maxDepth {
		return errTooDeep
	}
	found := map[string][]source{}
	for _, d := range directories {
		directory, err := open(d.dir, d.name, unix.O_RDONLY|unix.O_DIRECTORY)
		if err != nil {
			return err
		}
		defer directory.Close()
		names, err := directory.Readdirnames(0)
		if err != nil {
			return err
		}
		for _, name := range names {
			found[name] = append(found[name], source{int(directory.Fd()), name})
		}
	}
	for name, path := range mounts {
		top, err := os.Open(path)
		if err != nil {
			return err
		}
		defer top.Close()
		found[name] = []source{{int(top.Fd()), "."}}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if err := x.add(prefix+name, found[name]); err != nil {
			return within(name, err)
		}
	}
	return nil
}

func (x *exporter) add(name string, stack []source) (err error) {
	var stat unix.Stat_t
	top := stack[0]
	if err := unix.Fstatat(top.dir, top.name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	header := &tar.Header{
		Name: name, Mode: int64(stat.Mode &^ unix.S_IFMT), Uid: int(stat.Uid), Gid: int(stat.Gid), ModTime: time.Unix(stat.Mtim.Unix()),
		PAXRecords: map[string]string{}, Format: tar.FormatPAX,
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
	case unix.S_IFREG:
		header.Typeflag, header.Size = tar.TypeReg, stat.Size
	case unix.S_IFIFO:
		header.Typeflag = tar.TypeFifo
	case unix.S_IFLNK:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = readLink(top.dir, top.name); err != nil {
			return err
		}
	default:
		return nil // a whiteout or a socket
	}
	if inode := [2]uint64{stat.Dev, stat.Ino}; x.linked[inode] != "" {
		header.Typeflag, header.Linkname, header.Size = tar.TypeLink, x.linked[inode], 0
	} else if stat.Nlink > 1 && header.Typeflag != tar.TypeDir {
		x.linked[inode] = name
	}
	attributes, err := x.attributesOf(top.dir, top.name)
	if err != nil {
		return err
	}
	for _, a := range attributes {
		if !strings.HasPrefix(a.Name, "user.overlay.") && !strings.Contains(a.Name, "=") {
			header.PAXRecords["SCHILY.xattr."+a.Name] = string(a.Value)
		}
	}
	if err := x.tar.WriteHeader(header); err != nil {
		return err
	}
	if header.Typeflag == tar.TypeDir {
		return x.addAll(header.Name, merged(stack), nil)
	} else if header.Size > 0 {
		return x.copyFile(top, header.Size)
	}
	return nil
}

// merged returns those of a directory's layers that show: down to an opaque one, or to what is no directory.
func merged(stack []source) []source {
	for i, s := range stack {
		var (
			stat   unix.Stat_t
			marker [1]byte
		)
		if unix.Fstatat(s.dir, s.name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
			return stack[:i]
		}
		if _, err := unix.Lgetxattr(pathIn(s.dir, s.name), opaqueAttribute, marker[:]); err == nil && marker[0] == 'y' {
			return stack[:i+1]
		}
	}
	return stack
}

func (x *exporter) copyFile(from source, size int64) error {
	file, err := open(from.dir, from.name, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	// The wrapper hides WriteTo, which would allocate a buffer for each file.
	n, err := io.CopyBuffer(x.tar, struct{ io.Reader }{file}, x.scratch[:])
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && n != size {
		return errChanged
	}
	return err
}
