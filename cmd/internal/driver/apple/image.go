package apple

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/images"
	"a13n-sandbox/cmd/internal/preset"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/image/store"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A cached image is one that the program has with its files alone. A note of ours has the rest.
type cached struct {
	Format int `json:"format"`
	// Key is a hash of all that the image depends on.
	Key    string       `json:"key"`
	ID     string       `json:"id"`
	Config store.Config `json:"config"`
	// Accounts are those that have been looked up in it.
	Accounts map[string]envd.Account `json:"accounts"`
}

func (c cached) name() string { return repository + "image:" + c.Key }

// root has root for its account.
func (c cached) root() root {
	return root{c.name(), guest.CommandsOf(c.Config.WorkingDir, c.Config.Env)}
}

func (d *Driver) notes() sandbox.Folder { return sandbox.Folder(filepath.Join(d.directory, "images")) }

func (d *Driver) note(c cached) error {
	text, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return d.notes().Write(c.Key+".json", text)
}

// freshRoot keeps the image of a sandbox that is reset, since its reference may name something else by now.
func (d *draft) freshRoot(ctx context.Context) (r root, err error) {
	spec := d.Machine.Spec
	if d.replaces != nil && spec.Image != "" {
		if has, err := d.program.hasImage(ctx, d.replaces.Machine.Root.Image); has || err != nil {
			return d.replaces.Machine.Root, err
		}
	}
	var image cached
	if spec.Image != "" {
		image, err = d.fetch(ctx, spec.Image)
	} else {
		image, err = d.buildPreset(ctx, spec.Preset)
	}
	if err != nil {
		return r, err
	}
	r = image.root()
	user, subject := spec.Account(image.Config.User)
	if r.Account, err = d.accountIn(ctx, image, user); err != nil {
		return r, fmt.Errorf("%s is %q: %w", subject, user, err)
	}
	return r, nil
}

// cache returns the image of these inputs. Unless the program has it, fill loads it under a name.
func (d *draft) cache(ctx context.Context, inputs string, fill func(name string) (store.Info, error)) (cached, error) {
	var known cached
	made := cached{Format: format, Key: fmt.Sprintf("%.10x", sha256.Sum256([]byte(inputs))), Accounts: map[string]envd.Account{}}
	// A note that cannot be read is made again.
	if text, _ := d.driver.notes().Read(made.Key + ".json"); json.Unmarshal(text, &known) == nil && known.Format == format && known.Key == made.Key && known.Accounts != nil {
		if has, err := d.program.hasImage(ctx, known.name()); has || err != nil {
			return known, err
		}
	}
	info, err := fill(made.name())
	if err != nil {
		return made, err
	}
	made.ID, made.Config = info.ID, info.Config
	return made, d.driver.note(made)
}

// fetch asks a registry only the first time, and takes a file anew once it has changed.
func (d *draft) fetch(ctx context.Context, text string) (cached, error) {
	reference, err := store.Parse(text)
	inputs := reference.String()
	if err == nil && reference.Kind == store.Daemon {
		err = fmt.Errorf("the %s driver reads no image of an engine's: save %q to a file, and name that as docker-archive:FILE or oci:DIR", Name, reference.Location)
	} else if err == nil && reference.IsFile() {
		inputs, err = reference.Fingerprint(ctx)
	}
	if err != nil {
		return cached{}, err
	}
	return d.cache(ctx, inputs, func(name string) (store.Info, error) { return d.load(ctx, name, reference, images.Pulling(ctx, "")) })
}

// load goes through a file, which is all that the program takes.
func (d *draft) load(ctx context.Context, name string, reference store.Reference, options store.Options) (info store.Info, err error) {
	archive := d.path("load.tar")
	defer os.Remove(archive)
	err = writeFile(archive, func(to io.Writer) (err error) {
		info, err = reference.WriteBare(ctx, name, to, options)
		return err
	})
	if err == nil {
		// Cut short, the service could load it after the caller has tidied up.
		_, err = d.program.run(context.WithoutCancel(ctx), "image", "load", "-i", archive)
	}
	return info, err
}

func (d *draft) buildPreset(ctx context.Context, ref string) (cached, error) {
	wanted, err := preset.Load(ref)
	if err != nil {
		return cached{}, err
	}
	image, err := d.fetch(ctx, preset.Base(d.driver.config.BaseImage))
	if err != nil {
		return image, wanted.BaseError(err)
	}
	stages, err := wanted.Stages(image.ID, image.Config, false)
	for _, stage := range stages {
		if err == nil {
			image, err = d.cache(ctx, stage.Inputs, func(name string) (store.Info, error) {
				return store.Info{Config: stage.Config}, d.buildStage(ctx, stage, image, name)
			})
		}
	}
	return image, err
}

// buildStage runs it as root in a machine of its own. `container build` would take a builder machine, and refuses a long Dockerfile.
func (d *draft) buildStage(ctx context.Context, stage preset.Stage, below cached, name string) error {
	network, result := sandbox.NetworkOpen, d.path("built.tar")
	if d.driver.config.BuildNetwork == string(sandbox.NetworkNone) {
		network = sandbox.NetworkNone
	}
	defer os.Remove(result)
	return stage.Build(ctx, sandbox.ObserverOf(ctx).Build, func(steps func(*client.Session) error) error {
		err := d.visit(ctx, below, network, func(builder *place, session *client.Session) error {
			if err := steps(session); err != nil {
				return err
			} else if err := builder.Stop(ctx); err != nil {
				return err
			}
			return writeFile(result, func(to io.Writer) error { return builder.Export(ctx, to) })
		})
		if err == nil {
			_, err = d.load(ctx, name, store.Reference{Kind: store.RootTar, Location: result}, store.Options{})
		}
		return err
	})
}

// accountIn boots the image the first time that it is asked about user, since the program copies only from a machine that runs.
func (d *draft) accountIn(ctx context.Context, image cached, user string) (account envd.Account, err error) {
	account, isKnown := image.Accounts[user]
	if isKnown || user == "" {
		return account, nil
	}
	err = d.visit(ctx, image, sandbox.NetworkNone, func(_ *place, session *client.Session) (err error) {
		account, err = envd.AccountOf(user, func(path string) (io.ReadCloser, error) { return open(ctx, session, path), nil })
		return err
	})
	if err != nil {
		return account, err
	}
	image.Accounts[user] = account
	return account, d.driver.note(image)
}

// open takes a file that is missing for empty.
func open(ctx context.Context, session *client.Session, path string) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		_, err := session.Download(ctx, writer, &eipv1.FileOpenReaderParams{Path: path})
		if wire.TypeOf(err) == eipv1.ErrorType_NOT_FOUND_OR_DENIED {
			err = nil
		}
		writer.CloseWithError(err)
	}()
	return reader
}
