package route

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

	"a13n-sandbox/cmd/internal/claim"
	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// partialPrefix names an export that is being written beside its archive.
const partialPrefix = ".a13n-sandbox-export-"

// Archives are the files that changes under an overlay are taken from, and saved to. Either may be empty.
type Archives struct{ Import, Export string }

func importChanges(ctx context.Context, session *client.Session, path string) error {
	found, err := hostpath.FollowOwn(path)
	if err != nil {
		return err
	}
	file, err := hostpath.OpenFollowed(path, found)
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

func exportChanges(ctx context.Context, session *client.Session, to *destination) error {
	opened, err := session.OverlayExport(ctx, new(eipv1.OverlayExportParams))
	if err != nil {
		return err
	}
	stream := session.ReadStream(ctx, opened.GetStream())
	defer stream.Close()
	return to.replace(stream)
}

// A destination is an export's place. It is settled before the command runs,
// which through a writable mount could put a link there.
type destination struct {
	directory *os.File
	name      string
	mode      fs.FileMode
}

// openDestination finds out before the work is done that it could not be saved. The caller closes it.
func openDestination(path string) (*destination, error) {
	path, err := hostpath.FollowOwn(path)
	if err != nil {
		return nil, err
	}
	d := &destination{name: filepath.Base(path), mode: 0o600} // the changes may hold anything that the command saw
	if old, err := os.Lstat(path); err == nil && !old.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	} else if err == nil {
		d.mode = old.Mode().Perm()
	}
	if d.directory, err = hostpath.OpenFollowed(filepath.Dir(path), filepath.Dir(path)); err != nil {
		return nil, err
	}
	claim.Sweep(hostpath.OfFile(d.directory), partialPrefix)
	trial, err := d.claimPartial()
	if err == nil {
		err = trial.Remove()
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *destination) close() { _ = d.directory.Close() }

// replace gives the archive the whole of content, or leaves it as it was.
func (d *destination) replace(content io.Reader) error {
	partial, err := d.claimPartial()
	if err != nil {
		return err
	}
	_ = partial.Chmod(d.mode) // some file systems have no modes
	if _, err = io.Copy(partial, content); err == nil {
		err = partial.Sync()
	}
	if err == nil {
		err = hostfile.Rename(partial.Name(), filepath.Join(hostpath.OfFile(d.directory), d.name))
	}
	return errors.Join(err, partial.Remove())
}

func (d *destination) claimPartial() (claim.Claim, error) {
	partial, err := claim.File(hostpath.OfFile(d.directory), partialPrefix)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("make a file in %s: %w", d.directory.Name(), failure.Err)
	}
	return partial, err
}
