package preset

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"a13n-sandbox/cmd/internal/engine"
	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/image"
)

// Options say how a preset's image is built.
type Options struct {
	// Base is the sandbox image to derive from.
	Base string
	// Debian, unless it is nil, fetches the image on which a Base that the engine lacks is built, with no daemon in it.
	// It takes the reference of the public one, and returns the engine's name.
	Debian func(public string) (string, error)
	// BuildNetwork is the engine's network for the build. Empty means its default.
	BuildNetwork string
	// Progress, if set, gets the build's output.
	Progress io.Writer
}

// proxyVariables are the build arguments that engines keep out of an image and its history.
var proxyVariables = []string{
	"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy",
}

// Image returns the reference of p's image, which it builds unless the engine has it.
func (p *Preset) Image(ctx context.Context, e *engine.Engine, o Options) (string, error) {
	baseID, err := e.ImageID(ctx, o.Base)
	if err == nil && baseID == "" && o.Debian != nil {
		if o.Base, err = blankImage(ctx, e, o); err == nil {
			baseID, err = e.ImageID(ctx, o.Base)
		}
	}
	if err != nil {
		return "", err
	}
	if baseID == "" {
		return "", fmt.Errorf("%s has no image %q: build it with `make image-sandbox` in the a13n-sandbox source, or get it with `%[1]s pull`",
			e.Name(), o.Base)
	}
	if r := p.recipe(); r != nil {
		return p.imageOf(ctx, e, o, r, baseID)
	}
	return o.Base, nil
}

// blankImage builds image/Dockerfile but for its last step, which copies the daemon.
func blankImage(ctx context.Context, e *engine.Engine, o Options) (_ string, err error) {
	if o.Base, err = o.Debian(Base("")); err != nil {
		return "", fmt.Errorf("get the base of presets, which the setting base_image can replace: %w", err)
	}
	debianID, err := e.ImageID(ctx, o.Base)
	if err != nil {
		return "", err
	}
	steps, _, _ := strings.Cut(image.Dockerfile, "\nCOPY dist/")
	return (&Preset{ref: "blank"}).imageOf(ctx, e, o, recipe{"Dockerfile": []byte(strings.ReplaceAll(steps, "BASE_IMAGE", "BASE"))}, debianID)
}

func (p *Preset) imageOf(ctx context.Context, e *engine.Engine, o Options, r recipe, baseID string) (string, error) {
	name := r.image(baseID)
	id, err := e.ImageID(ctx, name)
	if err == nil && id == "" {
		err = p.build(ctx, e, o, r, name)
	}
	if err != nil {
		return "", err
	}
	return name, nil
}

func (p *Preset) build(ctx context.Context, e *engine.Engine, o Options, r recipe, name string) error {
	directory, err := os.MkdirTemp("", "a13n-preset-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	if err := r.write(directory); err != nil {
		return err
	}

	var last tail
	output := io.Writer(&last)
	if o.Progress != nil {
		fmt.Fprintf(o.Progress, "Building preset %q as %s. Later sandboxes will reuse it.\n", p.ref, name)
		output = o.Progress
	}
	cmd := e.Command(ctx, buildArguments(o, name, directory)...)
	cmd.Stdout, cmd.Stderr = output, output
	switch err := cmd.Run(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return fmt.Errorf("preset %q did not build: %s: %w%s", p.ref, e.Name(), err, last.lines())
	}
}

func buildArguments(o Options, name, directory string) []string {
	args := []string{"build", "--force-rm", "--tag=" + name, "--build-arg=BASE=" + o.Base}
	if o.BuildNetwork != "" {
		args = append(args, "--network="+o.BuildNetwork)
	}
	for _, name := range proxyVariables {
		if os.Getenv(name) != "" {
			// By name alone: the value may hold a password, and the engine reads it from its environment.
			args = append(args, "--build-arg="+name)
		}
	}
	return append(args, directory)
}

// write lays out r in directory, with this machine's certificate authorities.
func (r recipe) write(directory string) error {
	trusted, err := envd.ChosenRoots()
	if err != nil {
		return err
	}
	for name, content := range r {
		if err := os.WriteFile(filepath.Join(directory, name), content, 0o600); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(directory, authoritiesFile), trusted, 0o600)
}

// A tail keeps the end of a build's output, where the cause of a failure is.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const size = 4 << 10
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-size):]
	return len(p), nil
}

func (t *tail) lines() string { return strings.TrimRight("\n"+string(*t), "\n") }
