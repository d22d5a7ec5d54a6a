package apple

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/image/store"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/historydir"
	"a13n-sandbox/proto/owntree"
	"a13n-sandbox/proto/wire"
)

// A draft is a place whose record is not yet written.
type draft struct {
	*place
	// replaces is nil for a new sandbox.
	replaces *place
	// dismissJanitor is nil unless it lasts for one command.
	dismissJanitor func()
}

// Prepare boots a machine that no record names.
func (d *Driver) Prepare(ctx context.Context, r sandbox.Record, from sandbox.Origin) (_ sandbox.Draft, err error) {
	p, err := d.find()
	if err := cmp.Or(err, d.noDirectory, check(r.Spec)); err != nil {
		return nil, err
	}
	next := &draft{place: &place{record: record{Format: format, ID: r.ID, Created: r.Created}, driver: d, program: p, folder: d.folder(r.Name)}}
	defer func() {
		if err != nil {
			ctx, cancel := sandbox.Regardless(ctx)
			defer cancel()
			err = errors.Join(err, next.Discard(ctx))
		}
	}()
	if err := next.folder.Write(nameFile, []byte(r.Name)); err != nil {
		return nil, err
	}
	if old, ok := from.Replaces.(*place); ok {
		next.replaces, next.record.Checkpoints = old, old.record.Checkpoints
	}
	if from.IsFormer {
		return next, next.revive(ctx)
	}
	return next, next.make(ctx, r.Spec, from)
}

// revive exchanges the machine for the former one.
func (d *draft) revive(ctx context.Context) error {
	old := d.replaces
	d.Machine, d.record.Former, d.FormerKind = old.record.Former, old.Machine, old.FormerKind.Opposite()
	if err := d.folder.Write(revivedFile, nil); err != nil {
		return err
	} else if err := d.program.stop(ctx, d.container()); err != nil {
		return err
	}
	return d.Start(ctx)
}

func (d *draft) make(ctx context.Context, spec sandbox.Spec, from sandbox.Origin) (err error) {
	d.Machine = machine{Word: newWord(), Spec: spec}
	if d.Machine.Hidden, err = hiddenInHome(spec); err != nil {
		return err
	} else if err := d.makeDirectory(); err != nil {
		return err
	}
	earlier, tag := d.replaces, from.Checkpoint
	if original, isFork := from.CopyOf.(*place); isFork {
		saved, err := original.saveTo(ctx, d.folder, sandbox.ForkTag)
		if err != nil {
			return err
		}
		d.record.Checkpoints, earlier, tag = []checkpoint{saved}, original, saved.Tag
	} else if tag != "" && earlier.state != sandbox.Removed {
		d.record.Former, d.FormerKind = earlier.Machine, sandbox.RolledBackFrom
	}
	image, err := d.settleRoot(ctx, tag)
	if err != nil {
		return err
	}
	sandbox.Step(ctx, "image ready")
	if from.WithSteps {
		if err := d.takeSteps(earlier); err != nil {
			return fmt.Errorf("copy the steps: %w", err)
		}
	}
	if d.Record().IsOnce() {
		if d.dismissJanitor, err = d.startJanitor(); err != nil {
			return err
		}
	}
	return d.boot(ctx, image, tag == "")
}

// settleRoot returns the image to start from: that of the checkpoint with this tag, or else a fresh one.
func (d *draft) settleRoot(ctx context.Context, tag string) (image string, err error) {
	if tag == "" {
		d.Machine.Root, err = d.freshRoot(ctx)
		return d.Machine.Root.Image, err
	}
	i := slices.IndexFunc(d.record.Checkpoints, func(c checkpoint) bool { return c.Tag == tag })
	if i < 0 {
		return "", fmt.Errorf("the sandbox %q has no checkpoint %q", d.folder.name, tag)
	}
	saved := d.record.Checkpoints[i]
	d.Machine.Root, image = saved.Root, d.Machine.Word.image()
	_, err = d.load(ctx, image, store.Reference{Kind: store.RootTar, Location: d.folder.Path(saved.file())}, store.Options{})
	return image, err
}

func (p *place) makeDirectory() error {
	return cmp.Or(os.MkdirAll(p.path(keptName), 0o700), os.Mkdir(p.path(bootName), 0o755))
}

// takeSteps copies a history that its machine wrote, and so follows nothing but files.
func (p *place) takeSteps(from *place) error {
	steps := from.path(keptName, stepsName)
	info, err := os.Lstat(steps)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	entries, readErr := os.ReadDir(steps)
	if err := cmp.Or(err, readErr); err != nil {
		return err
	} else if !info.IsDir() || slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !e.Type().IsRegular() && !e.IsDir() }) {
		return fmt.Errorf("%s has something other than files", steps)
	}
	return historydir.Share(steps, p.path(keptName, stepsName))
}

func (p *place) startJanitor() (dismiss func(), _ error) {
	return p.program.StartJanitor(`"$0" delete -f "$1"`, p.container())
}

// boot makes the machine's container and starts it.
func (p *place) boot(ctx context.Context, image string, isFresh bool) error {
	b := blueprint{
		Record: p.Record(), word: p.Machine.Word, commands: p.Machine.Root.Commands, image: image, isFresh: isFresh,
		directory: p.path(), hidden: p.Machine.Hidden, allMemoryBytes: quantity.MachineMemory(), allCPUs: uint64(runtime.NumCPU()),
	}
	if err := p.writeBootFiles(b); err != nil {
		return err
	}
	if b.AgentCache != "" {
		if err := sandbox.MakeAgentCache(b.AgentCache); err != nil {
			return err
		}
	}
	// Cut short, the service could make it after the caller has tidied up.
	if _, err := p.program.run(context.WithoutCancel(ctx), b.createArguments()...); err != nil {
		return err
	}
	sandbox.Step(ctx, "container made")
	if err := p.Start(ctx); err != nil {
		return fmt.Errorf("the sandbox %q does not start: %w", p.folder.name, err)
	}
	return nil
}

// writeBootFiles copies the daemon, so that a restart uses the one that can read the entry.
func (p *place) writeBootFiles(b blueprint) error {
	daemon, noDaemon := findDaemon()
	entry, err := b.entry()
	if err := cmp.Or(noDaemon, err); err != nil {
		return err
	}
	if b.NeedsGateway() {
		roots, err := envd.MachineRoots()
		if err != nil {
			return err
		} else if err := os.WriteFile(p.path(bootName, rootsName), roots, 0o644); err != nil {
			return err
		}
	}
	text, err := json.Marshal(entry)
	copied := p.path(bootName, daemonName)
	return cmp.Or(err, os.WriteFile(p.path(bootName, entryName), text, 0o600), owntree.CopyFile(daemon, copied), os.Chmod(copied, 0o755))
}

// Dial also refuses a kernel in which the gateway cannot work, before a Session fails for it.
func (d *draft) Dial(ctx context.Context) (*sandbox.Link, error) {
	link, err := d.place.Dial(ctx)
	if err != nil || !d.Machine.Spec.NeedsGateway() {
		return link, err
	}
	if err := d.probeGateway(ctx); err != nil {
		link.Close()
		return nil, err
	}
	return link, nil
}

func (p *place) probeGateway(ctx context.Context) error {
	w := p.Machine.Word
	printed, err := p.program.run(ctx, "exec", "-e", "TMPDIR="+w.state(), p.container(), w.daemon(), "probe")
	report := new(eipv1.FacilityReport)
	if err == nil {
		err = wire.UnmarshalJSON([]byte(printed), wire.Newest, report)
	}
	if err != nil {
		return fmt.Errorf("probe the kernel of the sandbox %q: %w", p.folder.name, err)
	}
	for _, facility := range report.GetFacilities() {
		if facility.GetName() == "egress" && facility.GetState() == eipv1.Availability_MISSING {
			return fmt.Errorf("the kernel of Apple's container cannot enforce a network policy: %s. %s", strings.TrimSpace(facility.GetDetail()), newerKernel)
		}
	}
	return nil
}

// Commit stops the old machine first, so that a kill never leaves two running.
func (d *draft) Commit(ctx context.Context) (sandbox.Place, error) {
	var err error
	if d.replaces != nil {
		err = d.replaces.Stop(ctx)
		sandbox.Step(ctx, "old machine stopped")
	}
	if err == nil {
		err = d.folder.write(d.record)
	}
	if err != nil {
		return nil, errors.Join(err, d.Discard(ctx))
	}
	sandbox.Step(ctx, "committed")
	_ = d.folder.tidy(ctx, d.program) // what stays is a Leftover
	return d.place, nil
}

func (d *draft) Discard(ctx context.Context) error {
	if d.dismissJanitor != nil {
		defer d.dismissJanitor()
	}
	return d.folder.tidy(ctx, d.program)
}

// visit boots a machine of the image for a while, and calls work with a Session of root's. It gets none of the user's files or secrets.
func (d *draft) visit(ctx context.Context, image cached, network sandbox.Network, work func(*place, *client.Session) error) (err error) {
	spec := sandbox.Spec{Home: sandbox.HomeNone, Network: network, MemoryBytes: sandbox.DefaultMemory(quantity.MachineMemory())}
	p := &place{record: record{ID: d.ID, Machine: machine{Word: newWord(), Spec: spec, Root: image.root()}}, driver: d.driver, program: d.program, folder: d.folder}
	dismiss, err := p.startJanitor()
	if err != nil {
		return err
	}
	defer dismiss()
	defer func() {
		ctx, cancel := sandbox.Regardless(ctx)
		defer cancel()
		err = errors.Join(err, p.folder.removeMachine(ctx, p.program, p.Machine.Word))
	}()
	if err := p.makeDirectory(); err != nil {
		return err
	} else if err := p.boot(ctx, image.name(), false); err != nil {
		return err
	}
	link, err := p.Dial(ctx)
	if err != nil {
		return err
	}
	defer link.Close()
	session, err := link.Device.OpenSession(ctx, client.SessionOptions{})
	if err != nil {
		return err
	}
	return work(p, session)
}
