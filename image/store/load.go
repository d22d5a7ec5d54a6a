package store

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

var errNoFile = errors.New("it is in no file")

// Fingerprint returns 64 hex digits that change whenever the image in a file does. It costs one stat, or one small read.
// An Anonymous image counts as one in a file that never changes, since an engine would pull it with the user's login.
func (r Reference) Fingerprint(ctx context.Context) (string, error) {
	if !r.IsFile() && r.Kind != Anonymous {
		return "", describe(ctx, r, errNoFile)
	}
	stamp, err := r.stamp(ctx, "")
	return strings.TrimPrefix(digestOf([]byte(r.String()+"\n"+stamp)), "sha256:"), describe(ctx, r, err)
}

// WriteArchive writes the image in a file as a stream for `docker load`, which gives it the name NAME:TAG.
// It needs no Store and no namespace, and works on macOS too.
func (r Reference) WriteArchive(ctx context.Context, name string, to io.Writer) error {
	if _, err := r.Fingerprint(ctx); err != nil {
		return err
	}
	from, err := r.open(ctx, opening{})
	if err == nil {
		defer from.close()
		err = from.writeArchive(ctx, name, tar.NewWriter(to))
	}
	return describe(ctx, r, err)
}

// writeArchive leaves the layers uncompressed. The library's writer would compress each twice, for the engine to undo.
func (s *source) writeArchive(ctx context.Context, name string, archive *tar.Writer) error {
	entry := tarball.Descriptor{Config: strings.TrimPrefix(s.id(), "sha256:") + ".json", RepoTags: []string{name}}
	err := s.eachSizedLayer(ctx, unmetered{}, func(size int64, layer io.Reader) error {
		path := fmt.Sprintf("layer-%d.tar", len(entry.Layers))
		entry.Layers = append(entry.Layers, path)
		return addFile(archive, path, size, layer)
	})
	if err != nil {
		return err
	}
	manifest, err := json.Marshal(tarball.Manifest{entry})
	return errors.Join(err, addBytes(archive, entry.Config, s.rawConfig), addBytes(archive, "manifest.json", manifest), archive.Close())
}

// eachSizedLayer calls use with each tar stream, whose digest has been checked, and the size that its header needs first.
func (s *source) eachSizedLayer(ctx context.Context, meter Meter, use func(size int64, layer io.Reader) error) error {
	return s.eachLayer(ctx, meter, func(layer io.Reader) error {
		var size int64
		file, err := spoolFrom("", io.TeeReader(layer, counter(func(bytes int) { size += int64(bytes) })))
		if err != nil {
			return err
		}
		defer file.Close()
		return use(size, file)
	})
}

func addFile(archive *tar.Writer, name string, size int64, content io.Reader) error {
	err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644})
	if err == nil {
		_, err = io.Copy(archive, content)
	}
	return err
}

func addBytes(archive *tar.Writer, name string, content []byte) error {
	return addFile(archive, name, int64(len(content)), bytes.NewReader(content))
}
