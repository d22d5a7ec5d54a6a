package store

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// A section reads a file from its start, whoever else reads it. Its Seek lets archive/tar skip what is not wanted.
type section struct{ *io.SectionReader }

func sectionOf(file *os.File) section { return section{io.NewSectionReader(file, 0, math.MaxInt64)} }

func (section) Close() error { return nil }

func openArchive(ctx context.Context, r Reference, o opening) (*source, error) {
	file, err := os.Open(r.Location)
	if err != nil {
		return nil, err
	}
	plain, wasCompressed, err := Decompress(sectionOf(file))
	if err == nil && !wasCompressed {
		return readArchive(file, r.Tag)
	}
	defer file.Close()
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	copied, err := spoolFrom(o.scratch, cancellable(ctx, plain))
	if err != nil {
		return nil, err
	}
	return readArchive(copied, r.Tag)
}

// readArchive takes file over.
func readArchive(file *os.File, imageName string) (s *source, err error) {
	defer func() {
		if err != nil {
			_ = file.Close()
		}
	}()
	open := func() (io.ReadCloser, error) { return sectionOf(file), nil }
	manifest, err := tarball.LoadManifest(open)
	if err != nil {
		return nil, fmt.Errorf("it is not what docker save writes (a root file system is tar:FILE): %w", err)
	}
	var tag *name.Tag
	if imageName != "" {
		parsed, err := name.NewTag(imageName)
		if err != nil {
			return nil, err
		}
		tag = &parsed
	} else if len(manifest) > 1 {
		var names []string
		for _, entry := range manifest {
			names = append(names, entry.RepoTags...)
		}
		return nil, fmt.Errorf("it holds several images: add one of :%s", strings.Join(names, ", :"))
	}
	image, err := tarball.Image(open, tag)
	if err != nil {
		return nil, err
	}
	if s, _, err = newSource(image); err == nil {
		s.file = file
	}
	return s, err
}

// openDaemon saves the image by its ID, which is its stamp: its name may have moved on.
func openDaemon(ctx context.Context, o opening) (*source, error) {
	file, err := spool(o.scratch, func(file *os.File) error { return runEngine(ctx, o.engine, file, "save", o.stamp) })
	if err != nil {
		return nil, err
	}
	return readArchive(file, "")
}

func runEngine(ctx context.Context, engine string, output io.Writer, args ...string) error {
	if engine == "" {
		docker, _ := exec.LookPath("docker")
		podman, _ := exec.LookPath("podman")
		if engine = cmp.Or(docker, podman); engine == "" {
			return errors.New("it is in a container engine, and neither docker nor podman is installed")
		}
	}
	var said bytes.Buffer
	cmd := exec.CommandContext(ctx, engine, args...)
	cmd.Stdout, cmd.Stderr = output, &said
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s %s: %s", engine, args[0], cmp.Or(strings.TrimSpace(said.String()), err.Error()))
	}
	return nil
}

// openRootTar makes an image of one layer, whose ID depends on that layer alone.
func openRootTar(ctx context.Context, r Reference) (*source, error) {
	file, err := os.Open(r.Location)
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) {
		layer, _, err := Decompress(cancellable(ctx, sectionOf(file)))
		return layer, err
	}
	digest, err := digestRootTar(open)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	s := &source{file: file, layers: []func() (io.ReadCloser, error){open}}
	s.config = &v1.ConfigFile{OS: machine().OS, Architecture: machine().Architecture, RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{digest}}}
	if s.rawConfig, err = json.Marshal(s.config); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return s, nil
}

func digestRootTar(open func() (io.ReadCloser, error)) (v1.Hash, error) {
	layer, err := open()
	if err != nil {
		return v1.Hash{}, err
	}
	defer layer.Close()
	hash, err := v1.Hasher("sha256")
	if err != nil {
		return v1.Hash{}, err
	}
	hashed := io.TeeReader(layer, hash)
	entries, hasManifest, hasLayers := 0, false, false
	for reader := tar.NewReader(hashed); ; entries++ {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return v1.Hash{}, fmt.Errorf("it is no tar file, or is damaged: %w", err)
		}
		hasManifest = hasManifest || header.Name == "manifest.json"
		hasLayers = hasLayers || strings.HasPrefix(header.Name, "blobs/sha256/") || strings.HasSuffix(header.Name, "/layer.tar")
	}
	if entries == 0 {
		return v1.Hash{}, errors.New("it is empty")
	} else if hasManifest && hasLayers {
		return v1.Hash{}, errors.New("it is what docker save writes, and no root file system: name it as docker-archive:FILE")
	}
	_, err = io.Copy(io.Discard, hashed)
	return v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", hash.Sum(nil))}, err
}
