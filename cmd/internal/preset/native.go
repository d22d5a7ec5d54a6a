package preset

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/image"
	"a13n-sandbox/image/presets"
	"a13n-sandbox/image/store"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// account is the one that image/Dockerfile makes for commands. It goes by number, since a preset may rename it.
const account = "1000"

// NativeOptions say how a preset's image is built with no container engine.
type NativeOptions struct {
	// Base is the reference of a Debian image. Empty is the one that image/Dockerfile names.
	Base string
	Pull store.Options
	// OneID says that commands will run as root, since there is no other account.
	OneID bool
	// Progress, if set, gets the build's output.
	Progress io.Writer
	// Build runs steps as root on an image, and writes the file system that they leave to result, as a tar stream.
	Build func(ctx context.Context, on *store.Image, steps func(*client.Session) error, result io.Writer) error
}

// NativeImage returns p's image, which it builds unless the store has it. The caller releases it.
// It runs the very Dockerfiles that an engine is given: image/Dockerfile, which makes the preset blank, and then p's own.
func (p *Preset) NativeImage(ctx context.Context, s *store.Store, o NativeOptions) (*store.Image, error) {
	base, err := s.Get(ctx, cmp.Or(o.Base, defaultBase()), o.Pull)
	if err != nil {
		return nil, fmt.Errorf("get the base of the preset %q, which the setting base_image can replace: %w", p.ref, err)
	}
	defer base.Release()
	blank := layer{ref: "blank", files: recipe{"Dockerfile": []byte(image.Dockerfile), "provision": presets.Provision}}
	b := builder{o, s, base}
	if own := p.recipe(); own != nil {
		return b.make(ctx, blank, layer{p.ref, own})
	}
	return b.make(ctx, blank)
}

func defaultBase() string {
	_, rest, _ := strings.Cut(image.Dockerfile, "\nARG BASE_IMAGE=")
	base, _, _ := strings.Cut(rest, "\n")
	return base
}

// A layer is what one preset adds.
type layer struct {
	ref   string
	files recipe
}

type builder struct {
	NativeOptions
	store *store.Store
	base  *store.Image
}

// make returns the image of the layers on the base. Only a build needs the images of the lower ones.
func (b builder) make(ctx context.Context, layers ...layer) (*store.Image, error) {
	if len(layers) == 0 {
		return b.store.ByID(b.base.ID)
	}
	var fixed []string
	top, inputs := &program{config: b.base.Config}, b.base.ID
	if top.config.User = account; b.OneID {
		top.config.User, fixed = "", []string{"A13N_ENVD_EXECUTION_UID=0", "A13N_ENVD_EXECUTION_GID=0"}
	}
	for _, l := range layers {
		var err error
		if top, err = translate(string(l.files["Dockerfile"]), top.config, fixed); err != nil {
			return nil, err
		}
		inputs += " " + l.files.image(inputs)
	}
	last := layers[len(layers)-1]
	return b.store.Make(ctx, store.Recipe{
		Name: "preset " + last.ref, Inputs: []byte(inputs), Config: top.config, Base: b.base.ID,
		Build: func(result io.Writer) error {
			below, err := b.make(ctx, layers[:len(layers)-1]...)
			if err != nil {
				return err
			}
			defer below.Release()
			return b.build(ctx, last, top.steps, below, result)
		},
	})
}

func (b builder) build(ctx context.Context, l layer, steps []step, below *store.Image, result io.Writer) error {
	scripts, err := l.scripts(steps)
	if err != nil {
		return err
	}
	var last tail
	output := io.Writer(&last)
	if b.Progress != nil {
		fmt.Fprintf(b.Progress, "Building preset %q. Later sandboxes will reuse it.\n", l.ref)
		output = b.Progress
	}
	err = b.Build(ctx, below, func(session *client.Session) error {
		for _, script := range scripts {
			if err := runScript(ctx, session, script, output); err != nil {
				return err
			}
		}
		return nil
	}, result)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return fmt.Errorf("preset %q did not build: %w%s", l.ref, err, last.lines())
	}
}

// scripts are for Bash's standard input, so a proxy's password reaches neither a command line nor a file.
func (l layer) scripts(steps []step) ([]string, error) {
	trusted, err := envd.ChosenRoots()
	if err != nil {
		return nil, err
	}
	staging := "mkdir -p " + stage + "\n" + writeStaged(authoritiesFile, string(trusted))
	for _, name := range slices.Sorted(maps.Keys(l.files)) {
		staging += writeStaged(name, string(l.files[name]))
	}
	scripts := []string{staging}
	for _, s := range steps {
		script := "cd /\nexport HOME=/root\n"
		for _, name := range proxyVariables {
			if value := os.Getenv(name); value != "" {
				script += "export " + quote(name+"="+fromSandbox(name, value)) + "\n"
			}
		}
		for _, variable := range s.Env {
			// A name that Bash cannot set is the base image's, which the command has already.
			script += "export " + quote(variable) + " 2>/dev/null || true\n"
		}
		if s.Argv == nil {
			script += writeStaged("step", s.Script)
			s.Argv = []string{"bash", stage + "provision", "script", stage + "step"}
		}
		script += "exec"
		for _, word := range s.Argv {
			script += " " + quote(word)
		}
		scripts = append(scripts, script+" </dev/null\n")
	}
	return append(scripts, "rm -rf "+stage+"\n"), nil
}

// localProxy is a proxy's address on this machine's loopback: its scheme and login, its host, and the rest.
var localProxy = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?is)^((?:\w+://)?(?:.*@)?)(localhost|127\.0\.0\.1|\[::1\])((?::\d+)?/?)$`)
})

// fromSandbox returns the value that a proxy's variable needs in a build, whose loopback is its own.
func fromSandbox(name, value string) string {
	if strings.EqualFold(name, "no_proxy") {
		return value
	}
	return localProxy().ReplaceAllString(value, "${1}"+envd.LoopbackName+"${3}")
}

func writeStaged(name, content string) string {
	return "printf %s " + quote(content) + " >" + stage + name + "\n"
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, `'`, `'\''`) + "'" }

func runScript(ctx context.Context, session *client.Session, script string, output io.Writer) error {
	streams := client.Streams{Stdin: strings.NewReader(script), Stdout: output, Stderr: output}
	info, err := session.Run(ctx, client.Argv("/bin/bash", "-e", "-s"), streams)
	if err != nil {
		return fmt.Errorf("run /bin/bash, which a Debian base image has: %w", err)
	}
	switch status := info.GetStatus(); {
	case status.GetPhase() != eipv1.Phase_EXITED:
		return fmt.Errorf("a step was ended: %s", strings.ToLower(status.GetPhase().String()))
	case status.GetExitCode() != 0:
		return fmt.Errorf("a step exited with %d", status.GetExitCode())
	default:
		return nil
	}
}
