package preset

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"a13n-sandbox/cmd/internal/engine"
	"a13n-sandbox/proto/usertext"
)

// Options say how a preset's image is built.
type Options struct {
	// Base is the sandbox image to derive from.
	Base string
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
	baseID, err := imageID(ctx, e, o.Base)
	if err != nil {
		return "", err
	}
	if baseID == "" {
		return "", fmt.Errorf("%s has no image %q: build it with `make image-sandbox` in the a13n-sandbox source, or get it with `%[1]s pull`",
			e.Name(), o.Base)
	}
	r := p.recipe()
	if r == nil {
		return o.Base, nil
	}
	image := r.image(baseID)
	id, err := imageID(ctx, e, image)
	if err == nil && id == "" {
		err = p.build(ctx, e, o, r, image)
	}
	if err != nil {
		return "", err
	}
	return image, nil
}

// imageID returns "" if the engine answers, and lacks the image.
func imageID(ctx context.Context, e *engine.Engine, image string) (string, error) {
	id, err := e.Run(ctx, "image", "inspect", "--format", "{{.Id}}", "--", image)
	if err == nil {
		return id, nil
	}
	// Engines share no status for a missing image: these are Docker's words and Podman's.
	if said := strings.ToLower(err.Error()); strings.Contains(said, "no such image") || strings.Contains(said, "image not known") {
		return "", nil
	}
	return "", err
}

func (p *Preset) build(ctx context.Context, e *engine.Engine, o Options, r recipe, image string) error {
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
		fmt.Fprintf(o.Progress, "Building preset %q as %s. Later sandboxes will reuse it.\n", p.ref, image)
		output = o.Progress
	}
	cmd := e.Command(ctx, buildArguments(o, image, directory)...)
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

func buildArguments(o Options, image, directory string) []string {
	args := []string{"build", "--force-rm", "--tag=" + image, "--build-arg=BASE=" + o.Base}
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
	trusted, err := authorities()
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

// authorities returns the certificates in SSL_CERT_FILE, without any key that lies among them.
func authorities() ([]byte, error) {
	path := os.Getenv("SSL_CERT_FILE")
	if path == "" {
		return nil, nil
	}
	rest, err := usertext.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("SSL_CERT_FILE: %w", err)
	}
	var certificates []byte
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	if certificates == nil {
		return nil, fmt.Errorf("SSL_CERT_FILE: %q holds no PEM certificate", path)
	}
	return certificates, nil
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
