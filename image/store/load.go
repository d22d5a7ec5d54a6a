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
	add := func(name string, size int64, content io.Reader) error {
		err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644})
		if err == nil {
			_, err = io.Copy(archive, content)
		}
		return err
	}
	entry := tarball.Descriptor{Config: strings.TrimPrefix(s.id(), "sha256:") + ".json", RepoTags: []string{name}}
	err := s.eachLayer(ctx, unmetered{}, func(layer io.Reader) error {
		var size int64 // which the header needs first
		file, err := spoolFrom("", io.TeeReader(layer, counter(func(bytes int) { size += int64(bytes) })))
		if err != nil {
			return err
		}
		defer file.Close()
		path := fmt.Sprintf("layer-%d.tar", len(entry.Layers))
		entry.Layers = append(entry.Layers, path)
		return add(path, size, file)
	})
	if err != nil {
		return err
	}
	manifest, err := json.Marshal(tarball.Manifest{entry})
	return errors.Join(err,
		add(entry.Config, int64(len(s.rawConfig)), bytes.NewReader(s.rawConfig)),
		add("manifest.json", int64(len(manifest)), bytes.NewReader(manifest)),
		archive.Close())
}
