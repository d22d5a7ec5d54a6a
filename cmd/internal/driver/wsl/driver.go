// Package wsl keeps sandboxes in a distribution of WSL 2. That is no boundary itself, so each is a sandbox of the native
// driver, which has neither the drives nor the programs of Windows. docs/windows.md describes it.
//
//	Manager ── Driver ── wsl.exe ── Serve, in the CLI for Linux ── the native driver
//
// Each call has a wsl.exe of its own. The package compiles on every system, so that tests can drive it against a stand-in.
package wsl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/preset"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
	"a13n-sandbox/image/store"
)

// Name is what --driver takes.
const Name = "wsl"

// A Driver is a [sandbox.Driver].
type Driver struct{ config userconfig.Config }

// New touches nothing.
func New(config userconfig.Config) *Driver { return &Driver{config} }

// Name implements sandbox.Driver.
func (*Driver) Name() string { return Name }

// Examine implements sandbox.Examiner, and starts no distribution.
func (*Driver) Examine(ctx context.Context) error { return Shell{}.Examine(ctx) }

// unavailable lets the Manager go on to another driver, and puts the remedy where it is shown.
func unavailable(ctx context.Context, err error) error {
	if missing, ok := errors.AsType[*sandbox.UnavailableError](err); ok && missing.Remedy != "" {
		err = fmt.Errorf("%w: %s", missing.Cause, missing.Remedy)
	} else if ok || ctx.Err() != nil {
		return err
	}
	return &sandbox.UnavailableError{Cause: err}
}

// Abilities implements sandbox.Driver. The first call of a release copies its programs into the distribution.
func (d *Driver) Abilities(ctx context.Context, spec sandbox.Spec) (sandbox.Abilities, error) {
	distribution, err := choose(ctx)
	if err != nil {
		return sandbox.Abilities{}, unavailable(ctx, err)
	} else if spec.Home != sandbox.HomeNone {
		return sandbox.Abilities{}, errors.New("the wsl driver keeps the drives of Windows out of reach, and so cannot mount your home directory: copy files in, or use --driver container")
	}
	got, err := site{d, distribution}.call(ctx, request{Op: opAbilities, Record: pack(sandbox.Record{Spec: spec})}, io.Discard)
	if _, isRefusal := errors.AsType[*failure](err); err != nil && !isRefusal {
		err = unavailable(ctx, err)
	}
	can := got.Abilities
	can.IsRemote, can.Facts = true, withMachine(distribution, can.Facts)
	return can, err
}

func withMachine(distribution string, facts []sandbox.Fact) []sandbox.Fact {
	text := fmt.Sprintf("the WSL distribution %q, with the drives and programs of Windows out of reach", distribution)
	return slices.Concat([]sandbox.Fact{{Subject: "machine", Text: text}}, facts)
}

// Prepare implements sandbox.Driver.
func (d *Driver) Prepare(ctx context.Context, public sandbox.Record, from sandbox.Origin) (_ sandbox.Draft, err error) {
	s := site{driver: d}
	r := request{Op: opPrepare, Record: pack(public), From: origin{Checkpoint: from.Checkpoint, IsFormer: from.IsFormer, WithSteps: from.WithSteps}}
	if replaced, ok := from.Replaces.(*place); ok {
		s, r.From.Replaces = replaced.site, &replaced.record
	} else if original, ok := from.CopyOf.(*place); ok {
		s, r.From.CopyOf = original.site, &original.record
	} else if s.distribution, err = choose(ctx); err == nil {
		err = writeNote(s.distribution)
	}
	// A reset reads its preset again, and keeps its image. Nothing else reads either, so they may be gone.
	isReset := from.Replaces != nil && from.Checkpoint == "" && !from.IsFormer
	if err == nil && (from == sandbox.Origin{} || isReset && public.Image == "") {
		r.Setup, err = s.locate(ctx, public.Spec)
	}
	if err != nil {
		return nil, err
	}
	b, got, err := s.open(ctx, r, io.Discard)
	if err != nil {
		return nil, err
	}
	return &draft{daemon{s, got.Records[0]}, b}, nil
}

// List implements sandbox.Driver.
func (d *Driver) List(ctx context.Context) (places []sandbox.Place, _ error) {
	s, got, err := d.search(ctx, request{Op: opList})
	for _, r := range got.Records {
		places = append(places, &place{daemon{s, r}})
	}
	return places, err
}

// Find implements sandbox.Driver.
func (d *Driver) Find(ctx context.Context, name string) (sandbox.Place, error) {
	s, got, err := d.search(ctx, request{Op: opFind, Record: pack(sandbox.Record{Name: name})})
	if err != nil {
		return nil, err
	} else if got.Records == nil {
		return nil, fmt.Errorf("%w named %q", sandbox.ErrNotFound, name)
	}
	return &place{daemon{s, got.Records[0]}}, nil
}

// Leftovers implements sandbox.Driver.
func (d *Driver) Leftovers(ctx context.Context) (leftovers []sandbox.Leftover, _ error) {
	s, got, err := d.search(ctx, request{Op: opLeftovers})
	for _, r := range got.Records {
		leftovers = append(leftovers, sandbox.Leftover{Name: r.Public.Name, Remove: func(ctx context.Context) error {
			_, err := s.call(ctx, request{Op: opSweep, Record: r}, io.Discard)
			return err
		}})
	}
	return leftovers, err
}

// search finds nothing if the user has never had a sandbox here, or if WSL or the distribution has been removed. Any other failure is one.
func (d *Driver) search(ctx context.Context, r request) (s site, _ result, err error) {
	s.driver = d
	if s.distribution, err = keeping(); s.distribution == "" {
		return s, result{}, err
	}
	got, err := s.call(ctx, r, io.Discard)
	if missing, ok := errors.AsType[*sandbox.UnavailableError](err); ok {
		err = missing.Cause // which would only be a warning
	}
	if errors.Is(err, exec.ErrNotFound) || hasCode(err, codeNotFound) {
		err = nil
	}
	return s, got, err
}

// Run runs a command of the CLI for Linux on the distribution's images, and returns its exit code.
func (d *Driver) Run(ctx context.Context, arguments []string, stdout, stderr io.Writer) (int, error) {
	distribution, err := choose(ctx)
	if err != nil {
		return 0, unavailable(ctx, err)
	}
	if _, err := (site{d, distribution}).call(ctx, request{Op: opLeftovers}, io.Discard); err != nil { // which installs it
		return 0, err
	}
	p, _ := findPrograms() // they have just been found
	line, err := p.asRoot(distribution, arguments...).line()
	if err != nil {
		return 0, err
	}
	cmd := command(ctx, line)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), context.Cause(ctx)
}

// A site is a distribution that keeps sandboxes.
type site struct {
	driver       *Driver
	distribution string
}

// open returns a bridge that has answered r. The caller closes it.
func (s site) open(ctx context.Context, r request, data io.Writer) (*bridge, result, error) {
	b, err := openBridge(ctx, func(p programs) invocation { return p.asRoot(s.distribution, BridgeCommand) }, r.Op == opHold)
	if err != nil {
		return nil, result{}, err
	}
	// The authorities are the distribution's: these variables name files of Windows.
	proxies := slices.DeleteFunc(envd.GatewayEnvironment(), func(variable string) bool { return strings.HasPrefix(variable, "SSL_") })
	r.Variables, r.Setup.Config.BuildNetwork, b.data = slices.Concat(proxies, daemonVariables()), s.driver.config.BuildNetwork, data
	got, err := b.ask(ctx, r)
	if err != nil {
		b.Close()
	}
	return b, got, err
}

func (s site) call(ctx context.Context, r request, data io.Writer) (result, error) {
	b, got, err := s.open(ctx, r, data)
	if err == nil {
		b.Close()
	}
	return got, err
}

// daemonVariables are the user's own settings for a daemon, which narrow a sandbox.
func daemonVariables() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return !strings.HasPrefix(variable, "A13N_ENVD_") })
}

// locate tells the native driver where the files of Windows are that it reads to make the root of spec. No sandbox sees them.
func (s site) locate(ctx context.Context, spec sandbox.Spec) (setup Setup, err error) {
	setup.Located = map[string]string{}
	if spec.Image != "" {
		setup.Located[spec.Image], err = s.locateImage(ctx, spec.Image)
		return setup, err
	}
	if !slices.Contains(preset.Names(), spec.Preset) {
		setup.Located[spec.Preset], err = s.locateFile(ctx, spec.Preset)
	}
	if base := s.driver.config.BaseImage; base != "" && err == nil {
		setup.Config.BaseImage, err = s.locateImage(ctx, base)
	}
	return setup, err
}

func (s site) locateImage(ctx context.Context, image string) (string, error) {
	reference, err := store.Parse(image)
	if err != nil || !reference.IsFile() {
		return image, err
	}
	reference.Location, err = s.locateFile(ctx, reference.Location)
	return reference.String(), err
}

func (s site) locateFile(ctx context.Context, file string) (string, error) {
	directory, err := linuxPath(ctx, s.distribution, filepath.Dir(file))
	if err != nil {
		return "", fmt.Errorf("read %s: %w", file, err)
	}
	return path.Join(directory, filepath.Base(file)), nil
}
