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

// Base returns the reference of the image that presets are built on. chosen is the user's setting, or empty.
func Base(chosen string) string {
	_, rest, _ := strings.Cut(image.Dockerfile, "\nARG BASE_IMAGE=")
	public, _, _ := strings.Cut(rest, "\n")
	return cmp.Or(chosen, public)
}

// BaseError words a failure to get that image.
func (p *Preset) BaseError(err error) error {
	return fmt.Errorf("get the base of the preset %q, which the setting base_image can replace: %w", p.ref, err)
}

// A Stage is one of the Dockerfiles that an engine would be given, made ready to run in a Session of root's.
type Stage struct {
	// Inputs is all that its result depends on, and Config is the result's.
	Inputs string
	Config store.Config
	// IsRemote says that it is run for one sandbox on another machine, which gets neither this one's proxies nor its authorities.
	IsRemote bool

	ref   string
	files recipe
	steps []step
}

// Stages returns image/Dockerfile, which makes the preset blank, and then p's own, if it adds anything. Each runs on the result
// of the one before, and the first on the base with that ID. oneID says that commands will run as root, since there is no other account.
func (p *Preset) Stages(baseID string, base store.Config, oneID bool) ([]Stage, error) {
	stages := []Stage{{ref: "blank", files: recipe{"Dockerfile": []byte(image.Dockerfile), "provision": presets.Provision}}}
	if own := p.recipe(); own != nil {
		stages = append(stages, Stage{ref: p.ref, files: own})
	}
	var fixed []string
	inputs, config := baseID, base
	if config.User = account; oneID {
		config.User, fixed = "", []string{"A13N_ENVD_EXECUTION_UID=0", "A13N_ENVD_EXECUTION_GID=0"}
	}
	for i := range stages {
		s := &stages[i]
		translated, err := translate(string(s.files["Dockerfile"]), config, fixed)
		if err != nil {
			return nil, err
		}
		inputs, config = inputs+" "+s.files.image(inputs), translated.config
		s.Inputs, s.Config, s.steps = inputs, config, translated.steps
	}
	return stages, nil
}

// Build calls run, which gives steps a Session of root's and keeps the files that they leave. progress, unless it is nil, gets their output.
func (s Stage) Build(ctx context.Context, progress io.Writer, run func(steps func(*client.Session) error) error) error {
	scripts, err := s.scripts()
	if err != nil {
		return err
	}
	var last tail
	output := io.Writer(&last)
	if progress != nil {
		if output = progress; !s.IsRemote {
			fmt.Fprintf(progress, "Building preset %q. Later sandboxes will reuse it.\n", s.ref)
		}
	}
	err = run(func(session *client.Session) error {
		for _, script := range scripts {
			if err := runScript(ctx, session, script, output); err != nil {
				return err
			}
		}
		return nil
	})
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return fmt.Errorf("preset %q did not build: %w%s", s.ref, err, last.lines())
	}
}

// scripts are for Bash's standard input, so a proxy's password reaches neither a command line nor a file.
func (s Stage) scripts() ([]string, error) {
	trusted, err := envd.ChosenRoots()
	if s.IsRemote {
		trusted = nil
	} else if err != nil {
		return nil, err
	}
	staging := "mkdir -p " + stage + "\n" + writeStaged(authoritiesFile, string(trusted))
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		staging += writeStaged(name, string(s.files[name]))
	}
	scripts := []string{staging}
	for _, each := range s.steps {
		script := "cd /\nexport HOME=/root\n"
		for _, name := range proxyVariables {
			if value := os.Getenv(name); value != "" && !s.IsRemote {
				script += "export " + quote(name+"="+fromSandbox(name, value)) + "\n"
			}
		}
		for _, variable := range each.Env {
			// A name that Bash cannot set is the base image's, which the command has already.
			script += "export " + quote(variable) + " 2>/dev/null || true\n"
		}
		if each.Argv == nil {
			script += writeStaged("step", each.Script)
			each.Argv = []string{"bash", stage + "provision", "script", stage + "step"}
		}
		script += "exec"
		for _, word := range each.Argv {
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
