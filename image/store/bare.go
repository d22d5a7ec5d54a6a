package store

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// WriteBare writes an image's files as a tar of an OCI layout, in which it has the given name. That image has no variables,
// volumes or command, so nothing in it steers what runs it: the Info tells of those. It needs no Store, and works on macOS too.
func (r Reference) WriteBare(ctx context.Context, name string, to io.Writer, o Options) (Info, error) {
	info, err := r.writeBare(ctx, name, tar.NewWriter(to), o)
	return info, describe(ctx, r, err)
}

func (r Reference) writeBare(ctx context.Context, name string, archive *tar.Writer, o Options) (_ Info, err error) {
	stamp, err := r.stamp(ctx, o.Engine)
	if err != nil {
		return Info{}, err
	}
	from, err := r.open(ctx, opening{engine: o.Engine, stamp: stamp})
	if err != nil {
		return Info{}, err
	}
	defer from.close()
	if err := from.checkPlatform(); err != nil {
		return Info{}, err
	}
	meter := o.meter(r, from)
	defer func() { meter.Finish(err) }()

	var layers []v1.Descriptor
	err = from.eachSizedLayer(ctx, meter, func(size int64, content io.Reader) error {
		layer := v1.Descriptor{MediaType: types.OCIUncompressedLayer, Size: size, Digest: from.config.RootFS.DiffIDs[len(layers)]}
		isRepeated := slices.ContainsFunc(layers, func(lower v1.Descriptor) bool { return lower.Digest == layer.Digest })
		if layers = append(layers, layer); isRepeated {
			return nil
		}
		return addFile(archive, blobPath(layer.Digest), size, content)
	})
	if err != nil {
		return Info{}, err
	}
	return Info{ID: from.id(), Config: from.commandConfig()}, finishLayout(archive, name, from.config.RootFS, layers)
}

// finishLayout adds all but the layers.
func finishLayout(archive *tar.Writer, name string, files v1.RootFS, layers []v1.Descriptor) error {
	platform := machine()
	config, configErr := addBlob(archive, types.OCIConfigJSON, v1.ConfigFile{OS: platform.OS, Architecture: platform.Architecture, RootFS: files})
	manifest, manifestErr := addBlob(archive, types.OCIManifestSchema1, v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: config, Layers: layers})
	manifest.Platform, manifest.Annotations = &platform, map[string]string{"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name}
	index, indexErr := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{manifest}})
	return errors.Join(configErr, manifestErr, indexErr,
		addBytes(archive, "index.json", index), addBytes(archive, "oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)), archive.Close())
}

func addBlob[T v1.ConfigFile | v1.Manifest](archive *tar.Writer, kind types.MediaType, value T) (v1.Descriptor, error) {
	content, err := json.Marshal(value)
	digest := v1.Hash{Algorithm: "sha256", Hex: strings.TrimPrefix(digestOf(content), "sha256:")}
	return v1.Descriptor{MediaType: kind, Size: int64(len(content)), Digest: digest}, errors.Join(err, addBytes(archive, blobPath(digest), content))
}

func blobPath(digest v1.Hash) string { return "blobs/" + digest.Algorithm + "/" + digest.Hex }
