package client

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"a13n-sandbox/proto/archive"
	"a13n-sandbox/proto/archive/tartree"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// CopyIn copies a local file, link or tree into the Session as one stream. remote
// is the absolute path of the copy, and its parent must exist. A tree merges into
// a directory that is there. Package [archive] says what is kept.
//
// progress, unless it is nil, is told of the stream's bytes as they go.
func (s *Session) CopyIn(ctx context.Context, local, remote string, progress func(bytes int)) error {
	top, err := tartree.At(local, path.Base(remote))
	if err != nil {
		return &fs.PathError{Op: "copy", Path: local, Err: err}
	}
	directory, pack := remote, func(w io.Writer) error { return archive.Pack(ctx, w, local) }
	switch top.Type() {
	case syscall.S_IFDIR:
	case syscall.S_IFREG, syscall.S_IFLNK:
		directory, pack = path.Dir(remote), func(w io.Writer) error { return packOne(ctx, w, top) }
		// archive.write would make it.
		if _, err := s.FileStat(ctx, &eipv1.FileStatParams{Path: directory}); err != nil {
			return err
		}
	default:
		return &fs.PathError{Op: "copy", Path: local, Err: errors.New("not a file, a directory or a link")}
	}
	opened, err := s.ArchiveWrite(ctx, &eipv1.ArchiveWriteParams{Path: directory})
	if err != nil {
		return err
	}
	return s.sendFrom(ctx, opened.GetStream(), func(w io.Writer) error { return pack(io.MultiWriter(w, meter(progress))) })
}

func packOne(ctx context.Context, w io.Writer, entry *tartree.Entry) error {
	stream := tartree.NewWriter(ctx, w)
	if err := stream.Add(entry, nil); err != nil {
		return err
	}
	return stream.Close()
}

// CopyOut is [Session.CopyIn] the other way. Whatever the Session sends, nothing
// is written but local and what is below it.
func (s *Session) CopyOut(ctx context.Context, remote, local string, progress func(bytes int)) error {
	opened, err := s.ArchiveRead(ctx, &eipv1.ArchiveReadParams{Path: remote})
	if err != nil {
		return err
	}
	stream := s.ReadStream(ctx, opened.GetStream())
	err = unpackAs(ctx, io.TeeReader(stream, meter(progress)), local)
	return cmp.Or(stream.Close(), err)
}

// unpackAs gives the stream's top entry the name local.
func unpackAs(ctx context.Context, r io.Reader, local string) (err error) {
	var (
		target *tartree.Target
		isTree bool
	)
	err = tartree.Read(ctx, r, func(header *tar.Header, content io.Reader) (err error) {
		switch {
		case isTree:
		case target != nil, header.Typeflag == tar.TypeLink, header.Typeflag == tar.TypeDir && header.Name != ".":
			return errors.New("the daemon sent something other than was asked for")
		case header.Typeflag == tar.TypeDir:
			isTree = true
			target, err = openTree(local)
		default:
			parent, name := filepath.Split(local)
			if name == "" || name == "." || name == ".." {
				return fmt.Errorf("%q names a directory, and the source is none", local)
			}
			header.Name = name
			target, err = tartree.OpenTarget(cmp.Or(parent, "."))
		}
		if err != nil {
			return err
		}
		return target.Put(header, content)
	})
	if target == nil {
		return cmp.Or(err, errors.New("the daemon sent an empty archive"))
	}
	return errors.Join(err, target.Close())
}

// openTree does not follow a link at directory, which an earlier copy may have put there.
func openTree(directory string) (*tartree.Target, error) {
	if info, err := os.Lstat(directory); err != nil {
		if err := os.Mkdir(directory, 0o777); err != nil {
			return nil, err
		}
	} else if !info.IsDir() {
		return nil, fmt.Errorf("cannot replace %q with a directory", directory)
	}
	return tartree.OpenTarget(directory)
}

// A meter counts what is written to it. It may be nil.
type meter func(bytes int)

func (m meter) Write(p []byte) (int, error) {
	if m != nil {
		m(len(p))
	}
	return len(p), nil
}
