// Package apple is the driver for Apple's container, which gives each sandbox a virtual machine.
//
// It uses plain containers, since `container machine` always forwards the user's SSH agent. lines.go turns a Record into
// command lines and files, and answers.go reads what the program prints. Both are pure. The driver has met only test/standin/container.
package apple

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
)

// Name is the driver's.
const Name = "apple"

// whyNoLimit is about processes.
const whyNoLimit = "Apple's container has no such option, and a virtual machine's processes take none of the Mac's"

// A Driver has the user's sandboxes in Apple's container.
type Driver struct {
	config userconfig.Config
	// directory is empty for a user who has nowhere to keep sandboxes, and noDirectory then says so.
	directory   string
	noDirectory error
	find        func() (program, error)
}

// New looks for the program only on first use.
func New(config userconfig.Config) *Driver {
	d := &Driver{config: config, find: sync.OnceValues(findProgram)}
	var data string
	if data, d.noDirectory = hostpath.Data(); d.noDirectory == nil {
		d.directory = filepath.Join(data, Name)
	}
	return d
}

// IsAtHome reports whether a system of that GOOS is a Mac that has the program. Elsewhere a program of its name may be any.
func IsAtHome(goos string) bool {
	if goos != "darwin" {
		return false
	}
	_, err := findProgram()
	return err == nil
}

// Name returns [Name].
func (*Driver) Name() string { return Name }

// IsNamedOnly keeps the Manager from trying it. Where it [IsAtHome], it is named as the preferred one.
func (*Driver) IsNamedOnly() {}

// Abilities asks the service, and starts no machine. So only Prepare finds out whether the kernel can enforce a network.
func (d *Driver) Abilities(ctx context.Context, spec sandbox.Spec) (sandbox.Abilities, error) {
	p, err := d.find()
	if err != nil {
		return sandbox.Abilities{}, &sandbox.UnavailableError{Cause: err, Remedy: install}
	}
	version, err := p.version(ctx)
	if err != nil {
		return sandbox.Abilities{}, err
	}
	_, noDaemon := findDaemon()
	hidden, noHome := hiddenInHome(spec)
	if err := cmp.Or(d.noDirectory, check(spec), checkShareable(d.directory), noDaemon, noHome); err != nil {
		return sandbox.Abilities{}, err
	}
	return sandbox.Abilities{
		MemoryBytes: quantity.MachineMemory(), LimitsMemory: true, LimitsCPU: true,
		WhyNoLimit: whyNoLimit,
		Facts:      append(facts(spec, nil, hidden), sandbox.Fact{Subject: "engine", Text: fmt.Sprintf("Apple's container %.40s", version)}),
	}, nil
}

// check refuses what no Mac can give.
func check(spec sandbox.Spec) error {
	switch {
	case spec.Image == sandbox.HostImage:
		return errors.New("only the native driver can show this machine as an image")
	case spec.Network == sandbox.NetworkPublic && len(spec.PrivateHosts) > 0:
		return sandbox.ErrBlocksPrivate
	case spec.Millicores%1000 != 0:
		return fmt.Errorf("a virtual machine has whole CPUs, and not %v", float64(spec.Millicores)/1000)
	case spec.Home != sandbox.HomeNone:
		return cmp.Or(checkShareable(spec.HomeDirectory), checkShareable(spec.AgentCache))
	default:
		return checkShareable(spec.AgentCache)
	}
}

// facts takes nil for commands until the image has been read.
func facts(spec sandbox.Spec, commands *guest.Commands, hidden []string) []sandbox.Fact {
	facts := homeFacts(spec, hidden)
	spec.Home = sandbox.HomeNone // a Mac shows shared files as any account's own, so a home mount does not choose the account
	facts = slices.Concat(facts, guest.ImageFacts(spec, commands), []sandbox.Fact{{Subject: "boundary", Text: "a virtual machine of its own, without your SSH agent"}})
	if spec.Once != nil {
		return facts
	}
	return append(facts, sandbox.Fact{Subject: "checkpoints", Text: "have all of its own files, each as a full copy, and neither processes nor a mounted home"})
}

// findDaemon takes this machine's architecture, which a virtual one shares.
func findDaemon() (string, error) {
	daemon, err := envd.FindFor(runtime.GOARCH, programName)
	if err != nil {
		return "", err
	}
	return daemon.Path, daemon.CheckStatic()
}

func (d *Driver) folder(name string) folder {
	return folder{sandbox.Folder(filepath.Join(d.directory, "sandboxes", sandbox.SafeName(name))), name}
}

// folders leaves out one whose maker was killed before it had a name, which is empty.
func (d *Driver) folders() (folders []folder, _ error) {
	if d.noDirectory != nil {
		return nil, nil
	}
	parent := filepath.Join(d.directory, "sandboxes")
	entries, err := os.ReadDir(parent)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if name, err := os.ReadFile(filepath.Join(parent, entry.Name(), nameFile)); err == nil {
			folders = append(folders, d.folder(string(name)))
		}
	}
	return folders, err
}

// List fails while the service is down. That is only a warning for a user who has no sandbox here.
func (d *Driver) List(ctx context.Context) (places []sandbox.Place, _ error) {
	folders, err := d.folders()
	if err != nil {
		return nil, err
	}
	if folders = slices.DeleteFunc(folders, func(f folder) bool { return !exists(f.Path(recordFile)) }); len(folders) == 0 && !IsAtHome(runtime.GOOS) {
		return nil, nil
	}
	containers, err := d.containers(ctx)
	if err != nil && len(folders) == 0 {
		return nil, &sandbox.UnavailableError{Cause: err}
	} else if err != nil {
		return nil, err
	}
	for _, f := range folders {
		if found, err := d.placeIn(ctx, f, containers); err == nil {
			places = append(places, found)
		} else if !errors.Is(err, sandbox.ErrNotFound) {
			return nil, err
		}
	}
	return places, nil
}

// Find asks the program only about a sandbox that has a record.
func (d *Driver) Find(ctx context.Context, name string) (sandbox.Place, error) {
	if d.noDirectory != nil || !exists(d.folder(name).Path(recordFile)) {
		return nil, sandbox.ErrNotFound
	}
	containers, err := d.containers(ctx)
	if err != nil {
		return nil, err
	}
	return d.placeIn(ctx, d.folder(name), containers)
}

func (d *Driver) containers(ctx context.Context) (map[string]container, error) {
	p, err := d.find()
	if err != nil {
		return nil, err
	}
	return p.list(ctx)
}

// placeIn takes a list that is older than the record. It asks again before it takes a machine for removed.
func (d *Driver) placeIn(ctx context.Context, f folder, containers map[string]container) (sandbox.Place, error) {
	p := &place{driver: d, folder: f}
	p.program, _ = d.find() // it has made the list
	for missed := word(""); ; {
		if p.record, p.err = f.read(); errors.Is(p.err, sandbox.ErrNotFound) {
			return nil, p.err
		} else if p.err != nil {
			p.state = sandbox.Unusable
			return p, nil
		}
		if p.state = containers[p.container()].state; p.state != absent {
			return p, nil
		} else if missed == p.Machine.Word {
			p.state, p.err = sandbox.Removed, p.removedError()
			return p, nil
		}
		var err error
		if containers, err = p.program.list(ctx); err != nil {
			return nil, err
		}
		missed = p.Machine.Word
	}
}

// Leftovers asks the program nothing.
func (d *Driver) Leftovers(context.Context) (leftovers []sandbox.Leftover, _ error) {
	folders, err := d.folders()
	for _, f := range folders {
		if names, _, _ := f.leftovers(); len(names) > 0 {
			leftovers = append(leftovers, sandbox.Leftover{Name: f.name, Remove: func(ctx context.Context) error {
				p, err := d.find()
				if err != nil {
					return err
				}
				return f.tidy(ctx, p)
			}})
		}
	}
	return leftovers, err
}
