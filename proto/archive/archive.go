// Package archive copies a file or a tree as the tar stream of archive.read and
// archive.write.
//
// Contents, permissions, symbolic and hard links, and modification times to the
// nanosecond are kept. Owners, extended attributes, the setuid and setgid bits,
// devices, FIFOs and sockets are not.
//
// A context is heeded between reads and writes: to end one that blocks, close the stream.
package archive

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"a13n-sandbox/proto/archive/tartree"
)

// Pack writes what is at path to w, and follows no link. A directory's entries
// are named relative to it, and it is itself "./". Anything else is one entry
// with its base name. After an error the stream lacks its end, so Unpack fails too.
func Pack(ctx context.Context, w io.Writer, path string) error {
	top, err := tartree.At(path, filepath.Base(path))
	if err != nil {
		return &fs.PathError{Op: "pack", Path: path, Err: err}
	}
	switch top.Type() {
	case syscall.S_IFDIR:
		top.Name = "."
	case syscall.S_IFREG, syscall.S_IFLNK:
	default:
		return &fs.PathError{Op: "pack", Path: path, Err: errors.New("not a file, a directory or a link")}
	}

	stream := tartree.NewWriter(ctx, w)
	var pack func(*tartree.Entry) error
	pack = func(e *tartree.Entry) error {
		if err := stream.Add(e, nil); err != nil || !e.IsDir() {
			return err
		}
		return e.Each(pack)
	}
	if err := pack(top); err != nil {
		return err
	}
	return stream.Close()
}

// Unpack reads r to its end and writes the entries into directory, which it makes
// if its parent exists. It follows no link below directory, and refuses a name
// that leads out of it. An existing file or link is replaced in one step, but
// never by a directory, nor a directory by anything else. After an error, the
// entries that had arrived whole remain.
func Unpack(ctx context.Context, r io.Reader, directory string) error {
	if err := os.Mkdir(directory, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	target, err := tartree.OpenTarget(directory)
	if err != nil {
		return err
	}
	err = tartree.Read(ctx, r, target.Put)
	return errors.Join(err, target.Close())
}
