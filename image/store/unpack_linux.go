package store

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
)

const (
	whiteoutPrefix = ".wh."
	opaqueName     = ".wh..wh..opq"
	// reservedPrefix starts the names of AUFS's own files.
	reservedPrefix = ".wh..wh."
)

// Unpack applies a layer's tar stream to the tree in the current directory, and reads the stream to its end.
//
// It is for the root of a user namespace, in a process that does nothing afterwards: it changes that process's root
// to the image's, so the kernel resolves every link and every ".." there, and no path leads anywhere else.
func Unpack(layer io.Reader) error {
	unix.Umask(0)
	if err := os.Mkdir(rootName, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := unix.Chroot(rootName); err != nil {
		return os.NewSyscallError("chroot", err)
	}
	if err := os.Chdir("/"); err != nil {
		return err
	}
	buffered := bufio.NewReaderSize(layer, 256<<10)
	u := unpacker{
		archive: tar.NewReader(buffered), buffer: make([]byte, 256<<10),
		written: map[string]bool{"/": true}, devices: map[string]bool{}, directories: map[string]*tar.Header{},
	}
	for {
		header, err := u.archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("it is no tar stream, or is damaged: %w", err)
		}
		if err := u.apply(header); err != nil {
			return fmt.Errorf("unpack %.300q: %w", header.Name, err)
		}
	}
	// Last, since each entry changes the time of its directory. A later entry may have replaced one.
	for name, header := range u.directories {
		if info, err := os.Lstat(name); err == nil && info.IsDir() {
			if err := setTimes(name, header); err != nil {
				return fmt.Errorf("set the time of %.300q: %w", name, err)
			}
		}
	}
	_, err := io.Copy(io.Discard, buffered)
	return err
}

// An unpacker applies one layer. The paths in its maps have no link in their directories.
type unpacker struct {
	archive *tar.Reader
	buffer  []byte
	// written has this layer's paths and their directories. A whiteout removes only what lower layers have.
	written map[string]bool
	// devices were left out, and so are the hard links to them.
	devices     map[string]bool
	directories map[string]*tar.Header
	// lastDirectory, unless it is empty, exists and resolves to lastResolved.
	lastDirectory, lastResolved string
}

func (u *unpacker) apply(header *tar.Header) error {
	name := path.Clean("/" + header.Name)
	directory, base := path.Split(name)
	if name == "/" || header.Typeflag == tar.TypeXGlobalHeader || base != opaqueName && strings.Contains(name, "/"+reservedPrefix) {
		return nil
	}
	directory, err := u.makeDirectory(directory)
	if err != nil {
		return err
	}
	hidden, isWhiteout := strings.CutPrefix(base, whiteoutPrefix)
	switch {
	case base == opaqueName:
		return u.removeLower(directory)
	case isWhiteout && (hidden == "" || hidden == "." || hidden == ".."):
		return errors.New("the whiteout names no file")
	case isWhiteout:
		return u.removeLower(path.Join(directory, hidden))
	}
	name = path.Join(directory, base)
	u.written[name] = true
	if info, err := os.Lstat(name); err == nil && (!info.IsDir() || header.Typeflag != tar.TypeDir) {
		if header.Typeflag == tar.TypeLink && path.Clean("/"+header.Linkname) == path.Clean("/"+header.Name) {
			return nil // tar writes this for a file that it was given twice
		}
		if err := u.remove(name); err != nil {
			return err
		}
	}
	return u.create(name, header)
}

// makeDirectory returns the directory's path with its links resolved.
func (u *unpacker) makeDirectory(directory string) (string, error) {
	if directory == u.lastDirectory {
		return u.lastResolved, nil
	}
	resolved, err := securejoin.SecureJoin("/", directory)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(resolved, 0o755); err != nil {
		return "", err
	}
	for above := resolved; !u.written[above]; above = path.Dir(above) {
		u.written[above] = true
	}
	u.lastDirectory, u.lastResolved = directory, resolved
	return resolved, nil
}

func (u *unpacker) remove(name string) error {
	u.lastDirectory = ""
	return os.RemoveAll(name)
}

// removeLower removes all at and below name that this layer has not written.
func (u *unpacker) removeLower(name string) error {
	if !u.written[name] {
		return u.remove(name)
	}
	if info, err := os.Lstat(name); err != nil || !info.IsDir() {
		return nil
	}
	below, err := children(name)
	for _, child := range below {
		err = cmp.Or(err, u.removeLower(child))
	}
	return err
}

func (u *unpacker) create(name string, header *tar.Header) (err error) {
	switch header.Typeflag {
	case tar.TypeDir:
		u.directories[name] = header
		if err = os.Mkdir(name, 0o700); errors.Is(err, fs.ErrExist) {
			err = nil
		}
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		err = u.writeFile(name)
	case tar.TypeSymlink:
		err = os.Symlink(header.Linkname, name)
	case tar.TypeFifo:
		err = unix.Mkfifo(name, 0o600)
	case tar.TypeLink:
		if target := path.Clean("/" + header.Linkname); !u.devices[target] {
			return os.Link(target, name)
		}
		return nil
	case tar.TypeChar, tar.TypeBlock:
		// The one device that a namespace's root can make is an overlay's mark for a deleted file.
		u.devices[name] = true
		return nil
	default:
		return fmt.Errorf("its type %q is unknown", header.Typeflag)
	}
	if err != nil {
		return err
	}
	return setAttributes(name, header)
}

func (u *unpacker) writeFile(name string) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// The struct hides the file's ReadFrom, which would allocate a buffer for each file.
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, u.archive, u.buffer)
	return errors.Join(err, file.Close())
}

func syncFileSystem(on *os.File) error {
	return os.NewSyscallError("syncfs", unix.Syncfs(int(on.Fd())))
}
