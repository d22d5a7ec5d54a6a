package container

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/image/store"
	"a13n-sandbox/proto/sharedfile"
)

// importedRepository has the images that were loaded from a file, or made of one that has volumes.
const importedRepository = "a13n-sandbox-image"

// An image is what the engine says of one. A checkpoint is an image whose comment is its tag.
type image struct {
	ID     string
	Config struct {
		Env              []string
		User, WorkingDir string
		Labels           map[string]string
		Volumes          map[string]struct{}
	}
	RepoTags []string
	Comment  string
	Created  time.Time
}

func (d *Driver) inspectImage(ctx context.Context, name string) (*image, error) {
	found, err := inspected[image](ctx, d, "image", name)
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// fetch returns the engine's name for an image, which it pulls or loads unless the engine has it.
func (d *Driver) fetch(ctx context.Context, text string) (name string, _ error) {
	reference, err := store.Parse(text)
	if err != nil {
		return "", err
	}
	isLoaded := reference.IsFile() || reference.Kind == store.Anonymous
	if name = reference.Location; isLoaded {
		fingerprint, err := reference.Fingerprint(ctx)
		if err != nil {
			return "", err
		}
		name = importedName(fingerprint)
	}
	switch id, err := d.engine.ImageID(ctx, name); {
	case err != nil || id != "":
		return name, err
	case isLoaded:
		return name, d.feed(ctx, func(to io.Writer) error { return reference.WriteArchive(ctx, name, to) }, "load", "--quiet")
	case reference.Kind == store.Daemon:
		return "", fmt.Errorf("%s has no image %q", d.engine.Name(), name)
	default:
		return name, d.engine.Pipe(ctx, nil, sandbox.ObserverOf(ctx).Build, "pull", "--", name)
	}
}

func importedName(digest string) string {
	const digits = 20
	return importedRepository + ":" + strings.TrimPrefix(digest, "sha256:")[:digits]
}

// feed runs a command of the engine's on what write produces. If write fails, the engine never sees the input end.
func (d *Driver) feed(ctx context.Context, write func(io.Writer) error, args ...string) error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var writing sync.WaitGroup
	writing.Go(func() {
		// A pipe that is broken means that the engine has given up, and it tells why.
		if err := write(writer); err == nil {
			_ = writer.Close()
		} else if !sharedfile.IsUnread(err) {
			abort(err)
		}
	})
	err = d.engine.Pipe(ctx, reader, nil, args...)
	_ = reader.Close()
	writing.Wait()
	_ = writer.Close()
	return err
}

// withoutVolumes returns an image of the same files that declares no volume, whose files no checkpoint would have.
// Docker cannot be told to ignore one, and no build takes it back.
func (p *place) withoutVolumes(ctx context.Context, original *image) (id string, _ error) {
	if len(original.Config.Volumes) == 0 {
		return original.ID, nil
	}
	e, name := p.driver.engine, importedName(original.ID)
	if id, err := e.ImageID(ctx, name); err != nil || id != "" {
		return id, err
	}
	borrowed, remove, err := p.borrow(ctx, original.ID)
	if err != nil {
		return "", err
	}
	defer remove()
	if err := p.driver.feed(ctx, func(to io.Writer) error { return e.Pipe(ctx, nil, to, "export", borrowed) }, "import", "-", name); err != nil {
		return "", fmt.Errorf("copy the image without its volumes: %w", err)
	}
	return e.ImageID(ctx, name)
}
