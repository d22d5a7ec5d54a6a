// Package store pulls images, unpacks each once into a directory, and collects those that nothing uses.
//
//	DIRECTORY/MAPPING/
//	  references/HASH   which image a reference last meant
//	  trees/ID/         image.json and root/. Whoever holds the Image has a shared lock on this directory
//	  work/NAME/        a tree being made or removed, under an exclusive lock. One with no lock was left by a kill
//
// A tree arrives and leaves by one rename, and never changes.
package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"
)

// format is the version of image.json and of a reference's file.
const format = 1

const (
	referencesName = "references"
	treesName      = "trees"
	workName       = "work"
	infoName       = "image.json"
	rootName       = "root"
)

// A Namespace works on files as the root of a user namespace.
type Namespace interface {
	// Key is a file name that changes with the namespace's IDs.
	Key() string
	// Give lets the namespace's root use a directory that the user has made.
	Give(path string) error
	RemoveAll(ctx context.Context, path string) error
	// Unpack calls [Unpack] in a process that starts in directory, and keeps lock open until it ends.
	// An error in reading layer is Unpack's error.
	Unpack(ctx context.Context, directory string, layer io.Reader, lock *os.File) error
}

// A Store is one user's images. Any number of goroutines and processes may use it at once.
type Store struct {
	// directory is that of the namespace's Key.
	directory string
	namespace Namespace
}

// Open touches nothing yet.
func Open(directory string, namespace Namespace) *Store {
	return &Store{filepath.Join(directory, namespace.Key()), namespace}
}

// Config is what an image says about its commands.
type Config struct {
	Env        []string `json:"env,omitempty"`
	WorkingDir string   `json:"working_dir,omitempty"`
	User       string   `json:"user,omitempty"`
}

// Info describes an image in the store.
type Info struct {
	// ID is sha256:HEX, the digest of the image's configuration.
	ID string `json:"id"`
	Config
	// Base is the ID of the image that a [Recipe] was built on.
	Base string `json:"base,omitempty"`
	// SizeBytes is that of its layers, uncompressed.
	SizeBytes int64     `json:"size_bytes"`
	Stored    time.Time `json:"stored"`
}

type infoFile struct {
	Format int `json:"format"`
	Info
}

// An Image is one that Prune leaves alone until Release, or the end of this process.
type Image struct {
	Info
	// Root is the absolute path of its file system. Nothing may write there.
	Root string
	lock *os.File
}

// Release may be called more than once.
func (i *Image) Release() { _ = i.lock.Close() }

// A Meter follows one image as it arrives. Add is called by one goroutine at a time.
type Meter interface {
	Add(bytes int)
	Finish(error)
}

// Options say how to get an image.
type Options struct {
	// Engine is the program for a Daemon reference. Empty is docker, or else podman.
	Engine string
	// Progress, unless it is nil, is called if the image is not in the store. size is zero if unknown.
	Progress func(image string, size int64) Meter
	// Refresh asks a registry what a tag means now, although the store has an answer.
	Refresh bool
}

func (o Options) meter(r Reference, from *source) Meter {
	if o.Progress == nil {
		return unmetered{}
	}
	return o.Progress(r.String(), from.downloadBytes)
}

// Get returns the image of a reference, and pulls and unpacks it unless the store has it.
// A registry is asked only the first time. A file or an engine's image is taken anew once it has changed.
func (s *Store) Get(ctx context.Context, reference string, o Options) (*Image, error) {
	r, err := Parse(reference)
	if err != nil {
		return nil, err
	}
	image, err := s.get(ctx, r, o)
	return image, describe(ctx, r, err)
}

func (s *Store) get(ctx context.Context, r Reference, o Options) (*Image, error) {
	stamp, err := r.stamp(ctx, o.Engine)
	if err != nil {
		return nil, err
	}
	if known, err := readPointer(s.pointerPath(r.String())); err == nil && known.Stamp == stamp && !o.Refresh {
		if image, err := s.ByID(known.ID); !errors.Is(err, fs.ErrNotExist) {
			return image, err
		}
	}
	if err := s.makeDirectories(); err != nil {
		return nil, err
	}
	from, err := r.open(ctx, opening{engine: o.Engine, stamp: stamp, scratch: s.directory})
	if err != nil {
		return nil, err
	}
	defer from.close()
	if err := from.checkPlatform(); err != nil {
		return nil, err
	}
	image, err := s.make(ctx, Info{ID: from.id(), Config: from.commandConfig()}, func(unpack func(io.Reader) error) (err error) {
		meter := o.meter(r, from)
		defer func() { meter.Finish(err) }()
		return from.eachLayer(ctx, meter, unpack)
	})
	return s.point(image, err, pointer{Reference: r.String(), Stamp: stamp})
}

// A Recipe is an image that the caller builds.
type Recipe struct {
	// Name is what List shows as its reference.
	Name string
	// Inputs is all that the result depends on.
	Inputs []byte
	Config Config
	// Base is the ID of an image that it takes to find this one again. Prune leaves it for as long as it leaves this one.
	Base string
	// Build writes the root file system as a tar stream.
	Build func(to io.Writer) error
}

// Make returns the image of the recipe's Inputs, and builds it unless the store has it. Of two at once, one waits for the other.
func (s *Store) Make(ctx context.Context, recipe Recipe) (*Image, error) {
	// The prefix is no JSON, so no image from outside can have this ID.
	id := digestOf(append([]byte("recipe\n"), recipe.Inputs...))
	image, err := s.make(ctx, Info{ID: id, Config: recipe.Config, Base: recipe.Base}, func(unpack func(io.Reader) error) error {
		reader, writer := io.Pipe()
		built := make(chan struct{})
		go func() {
			defer close(built)
			writer.CloseWithError(recipe.Build(writer))
		}()
		err := unpack(reader)
		_ = reader.Close()
		<-built
		return err
	})
	return s.point(image, err, pointer{Reference: recipe.Name})
}

// ByID returns an image that the store has, and else an error that is [fs.ErrNotExist].
func (s *Store) ByID(id string) (*Image, error) {
	name, err := treeName(id)
	if err != nil {
		return nil, err
	}
	tree := filepath.Join(s.directory, treesName, name)
	lock, err := lockDirectory(tree, shared)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the image %.19s is not in %s: %w", id, s.directory, fs.ErrNotExist)
	} else if err != nil {
		return nil, err
	}
	info, err := readInfo(tree)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &Image{info, filepath.Join(tree, rootName), lock}, nil
}

func readInfo(tree string) (Info, error) {
	var file infoFile
	content, err := os.ReadFile(filepath.Join(tree, infoName))
	if err == nil {
		err = json.Unmarshal(content, &file)
	}
	if err != nil {
		// Not wrapped: a tree that is damaged must not pass for one that is absent.
		return Info{}, fmt.Errorf("the image in %s is damaged, and `a13n-sandbox image prune` removes it: %s", tree, err.Error())
	} else if file.Format != format {
		return Info{}, fmt.Errorf("the image in %s has format %d, which takes a later a13n-sandbox", tree, file.Format)
	}
	return file.Info, nil
}

func treeName(id string) (string, error) {
	name, _ := strings.CutPrefix(id, "sha256:")
	if sum, err := hex.DecodeString(name); err != nil || len(sum) != sha256.Size {
		return "", fmt.Errorf("%q is no image's ID", id)
	}
	return name, nil
}

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

// An imageError can hold words from a registry or a layer, so it shows no control character.
type imageError struct {
	reference Reference
	cause     error
}

func describe(ctx context.Context, r Reference, err error) error {
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return &imageError{r, err}
}

func (e *imageError) Unwrap() error { return e.cause }

func (e *imageError) Error() string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, fmt.Sprintf("the image %s: %.2000s", e.reference, e.cause.Error()))
}
