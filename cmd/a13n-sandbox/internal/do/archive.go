package do

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// partialPrefix names an export that is being written beside its archive.
const partialPrefix = ".a13n-sandbox-export-"

func importChanges(ctx context.Context, session *client.Session, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	buffered := bufio.NewReader(file)
	var archive io.Reader = buffered
	switch magic, err := buffered.Peek(2); {
	case len(magic) == 0 && errors.Is(err, io.EOF):
		return nil // as mktemp leaves it
	case string(magic) == "\x1f\x8b":
		if archive, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	}
	opened, err := session.OverlayImport(ctx, new(eipv1.OverlayImportParams))
	if err != nil {
		return err
	}
	stream := session.WriteStream(ctx, opened.GetStream())
	_, err = io.Copy(stream, archive)
	if errors.Is(err, io.ErrClosedPipe) {
		err = nil // the stream knows why
	}
	return cmp.Or(err, stream.Close())
}

// checkExport finds out before the work is done that it could not be saved.
func checkExport(path string) error {
	r, err := newReplacement(path)
	if err != nil {
		return fmt.Errorf("cannot export to %s: %w", path, err)
	}
	defer sweep(filepath.Dir(r.target), partialPrefix)
	return r.remove()
}

func exportChanges(ctx context.Context, session *client.Session, path string) error {
	opened, err := session.OverlayExport(ctx, new(eipv1.OverlayExportParams))
	if err != nil {
		return err
	}
	stream := session.ReadStream(ctx, opened.GetStream())
	defer stream.Close()
	return replace(path, stream)
}

// replace gives path the whole of content, or leaves it as it was.
func replace(path string, content io.Reader) error {
	r, err := newReplacement(path)
	if err != nil {
		return err
	}
	if _, err = io.Copy(r, content); err == nil {
		err = r.Sync()
	}
	if err == nil {
		err = os.Rename(r.Name(), r.target)
	}
	return errors.Join(err, r.remove())
}

// A replacement is a file beside the one whose place it is to take.
type replacement struct {
	claim
	target string
}

func newReplacement(path string) (*replacement, error) {
	mode := fs.FileMode(0o600) // the changes may hold anything that the command saw
	switch old, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case !old.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	default:
		mode = old.Mode().Perm()
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return nil, err
		}
	}
	partial, err := claimFile(filepath.Dir(path), partialPrefix)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("make a file in %s: %w", filepath.Dir(path), failure.Err)
	} else if err != nil {
		return nil, err
	}
	_ = partial.Chmod(mode) // some file systems have no modes
	return &replacement{partial, path}, nil
}
