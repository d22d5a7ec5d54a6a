package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// machine is the platform of the images that can run here.
func machine() v1.Platform { return v1.Platform{OS: "linux", Architecture: runtime.GOARCH} }

// An opening is what it takes to open a Reference.
type opening struct {
	engine, stamp string
	// scratch is the directory for temporary files.
	scratch string
}

// A source is an image where it comes from. Nothing in it is trusted.
type source struct {
	rawConfig []byte
	config    *v1.ConfigFile
	// layers open the uncompressed tar streams, the lowest first.
	layers []func() (io.ReadCloser, error)
	// downloads has a registry's layers, in place of layers.
	downloads     []v1.Layer
	downloadBytes int64
	stopDownloads context.CancelFunc
	scratch       string
	// file, unless it is nil, is what layers read from.
	file *os.File
}

func (r Reference) open(ctx context.Context, o opening) (*source, error) {
	switch r.Kind {
	case Layout:
		return openLayout(r)
	case Archive:
		return openArchive(ctx, r, o)
	case Daemon:
		return openDaemon(ctx, o)
	case RootTar:
		return openRootTar(ctx, r)
	default:
		return openRegistry(ctx, r, o)
	}
}

// newSource returns the image's layers too.
func newSource(image v1.Image) (*source, []v1.Layer, error) {
	raw, err := image.RawConfigFile()
	if err != nil {
		return nil, nil, err
	}
	config, err := v1.ParseConfigFile(bytes.NewReader(raw))
	if err != nil {
		return nil, nil, fmt.Errorf("its configuration is damaged: %w", err)
	}
	layers, err := image.Layers()
	if err != nil {
		return nil, nil, err
	} else if len(layers) != len(config.RootFS.DiffIDs) {
		return nil, nil, fmt.Errorf("it is no container image: it has %d layers, and its configuration lists %d", len(layers), len(config.RootFS.DiffIDs))
	}
	s := &source{rawConfig: raw, config: config}
	for _, layer := range layers {
		s.layers = append(s.layers, layer.Uncompressed)
	}
	return s, layers, nil
}

func (s *source) close() {
	if s.stopDownloads != nil {
		s.stopDownloads()
	}
	if s.file != nil {
		_ = s.file.Close()
	}
}

// id covers the layers too, since eachLayer holds them to the digests in the configuration.
func (s *source) id() string { return digestOf(s.rawConfig) }

func (s *source) commandConfig() Config {
	return Config{Env: s.config.Config.Env, WorkingDir: s.config.Config.WorkingDir, User: s.config.Config.User}
}

func (s *source) checkPlatform() error {
	has := v1.Platform{OS: s.config.OS, Architecture: s.config.Architecture}
	if !machine().Satisfies(has) {
		return fmt.Errorf("it is for %s, and this machine is %s", has, machine())
	}
	return nil
}

// eachLayer calls use with each tar stream, which ends in an error unless it has the digest that it should.
func (s *source) eachLayer(ctx context.Context, meter Meter, use func(io.Reader) error) error {
	layers := s.layers
	if s.downloads != nil {
		var stop func()
		layers, stop = s.download(meter)
		defer stop()
		meter = unmetered{}
	}
	for i, open := range layers {
		layer, err := open()
		if err == nil {
			err = use(verified(ctx, io.TeeReader(layer, counter(meter.Add)), s.config.RootFS.DiffIDs[i].String()))
			_ = layer.Close()
		}
		if err != nil {
			return fmt.Errorf("layer %d of %d: %w", i+1, len(layers), err)
		}
	}
	return nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func verified(ctx context.Context, from io.Reader, digest string) io.Reader {
	hash := sha256.New()
	from = io.TeeReader(cancellable(ctx, from), hash)
	return readerFunc(func(p []byte) (int, error) {
		n, err := from.Read(p)
		if errors.Is(err, io.EOF) {
			if got := fmt.Sprintf("sha256:%x", hash.Sum(nil)); got != digest {
				err = fmt.Errorf("its content has the digest %s, and should have %s", got, digest)
			}
		}
		return n, err
	})
}

func cancellable(ctx context.Context, from io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		return from.Read(p)
	})
}

// spool returns a file with no name, which not even a kill leaves behind, at the start of what write has put in it.
func spool(directory string, write func(*os.File) error) (*os.File, error) {
	file, err := os.CreateTemp(directory, ".a13n-image-")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(file.Name()); err == nil {
		err = write(file)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func spoolFrom(directory string, from io.Reader) (*os.File, error) {
	return spool(directory, func(file *os.File) error {
		_, err := io.Copy(file, from)
		return err
	})
}
