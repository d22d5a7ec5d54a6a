//go:build linux

package native

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/snapshot"
	"a13n-sandbox/cmd/internal/userns"
	"a13n-sandbox/proto/historydir"
)

// savedParts are those of a generation that a checkpoint has.
var savedParts = []string{launch.Upper, launch.Workspace}

// A snapshotRequest has paths as [folder.forJob] gives them.
type snapshotRequest struct {
	Store, File, Generation string
	Mapped                  snapshot.Mapped
	// TwinStore and TwinGeneration are those of a fork.
	TwinStore, TwinGeneration string
	// StepsFrom is the generation whose history the new one gets, or empty.
	StepsFrom string
}

func (r snapshotRequest) shareSteps(generation string) error {
	if r.StepsFrom == "" {
		return nil
	}
	return historydir.Share(filepath.Join(r.StepsFrom, launch.History), filepath.Join(generation, launch.History))
}

type done struct{}

var (
	saveJob = userns.Register("native-save", func(r snapshotRequest, _ []*os.File) (done, error) {
		return done{}, snapshot.Save(r.Store, r.File, r.Generation, savedParts, r.Mapped)
	})
	restoreJob = userns.Register("native-restore", func(r snapshotRequest, _ []*os.File) (done, error) {
		if err := r.shareSteps(r.Generation); err != nil {
			return done{}, err
		}
		return done{}, snapshot.Restore(r.Store, r.File, r.Generation)
	})
	saveForTwinJob = userns.Register("native-save-for-twin", func(r snapshotRequest, _ []*os.File) (done, error) {
		if err := snapshot.SaveInto(r.TwinStore, r.Store, r.File, r.Generation, savedParts, r.Mapped); err != nil {
			return done{}, err
		}
		return done{}, r.shareSteps(r.TwinGeneration)
	})
	// exportJob has the image's directory as its one file.
	exportJob = userns.Register("native-export", func(generation string, files []*os.File) (done, error) {
		layers := []string{filepath.Join(generation, launch.Upper), fmt.Sprintf("/proc/self/fd/%d/.", files[0].Fd())}
		return done{}, snapshot.Export(os.Stdout, layers, map[string]string{"workspace": filepath.Join(generation, launch.Workspace)})
	})
)

// freeze holds the generation's processes still, if it has any.
func (g generation) freeze(ctx context.Context) (*snapshot.Frozen, error) {
	pidfd, pid, err := g.openDaemon()
	switch {
	case err != nil:
		return nil, err
	case pidfd >= 0:
		defer unix.Close(pidfd)
		return snapshot.Freeze(ctx, pid)
	case g.isRunning():
		return nil, errOutOfSight
	default:
		return &snapshot.Frozen{Thaw: func() {}}, nil
	}
}

func newCheckpoint(tag string, over root) checkpoint {
	return checkpoint{Tag: tag, Created: time.Now().UTC().Truncate(time.Second), File: sandbox.RandomWord(), Root: over}
}

func (c checkpoint) public() sandbox.Checkpoint {
	return sandbox.Checkpoint{Tag: c.Tag, Created: c.Created}
}

func (p *place) Checkpoints(context.Context) (checkpoints []sandbox.Checkpoint, _ error) {
	for _, c := range p.record.Checkpoints {
		checkpoints = append(checkpoints, c.public())
	}
	return checkpoints, nil
}

func (p *place) Checkpoint(ctx context.Context, tag string) (sandbox.Checkpoint, error) {
	if err := p.folder.mark(p.Name); err != nil {
		return sandbox.Checkpoint{}, err
	}
	sandbox.Step(ctx, "marked")
	defer func() { _ = p.folder.tidy(context.WithoutCancel(ctx)) }() // what it leaves is a Leftover
	made, next := newCheckpoint(tag, p.Root), p.record
	next.Checkpoints = append(slices.Clone(next.Checkpoints), made)
	written := make(chan error, 1)
	go func() { written <- next.write(p.folder.path(nextRecordName)) }()
	err := makeFor(p.Mapping, p.folder.path(checkpointsName))
	var runner *userns.Runner
	if err == nil {
		runner, err = p.folder.startRunner(ctx, p.Mapping)
	}
	if err == nil {
		defer runner.Close()
		err = p.saveWith(ctx, runner, saveJob, made, snapshotRequest{})
		runner.Dismiss()
	}
	if err = errors.Join(err, <-written); err == nil {
		sandbox.Step(ctx, "saved")
		_, err = p.folder.adopt()
	}
	if err != nil {
		return sandbox.Checkpoint{}, fmt.Errorf("save the sandbox %q: %w", p.Name, err)
	}
	sandbox.Step(ctx, "committed")
	p.record = next
	return made.public(), nil
}

// startRunner comes before a freeze, which then need not last while the runner loads.
func (f folder) startRunner(ctx context.Context, m userns.Mapping) (*userns.Runner, error) {
	return m.StartRunner(ctx, userns.Options{Dir: f.parent()})
}

// saveWith runs job on the files of c, while the sandbox's processes hold still. request lacks what p and c tell.
func (p *place) saveWith(ctx context.Context, runner *userns.Runner, job userns.Job[snapshotRequest, done], c checkpoint, request snapshotRequest) error {
	frozen, err := p.generation().freeze(ctx)
	if err != nil {
		return err
	}
	defer frozen.Thaw()
	sandbox.Step(ctx, "frozen")
	request.Store, request.File, request.Generation, request.Mapped = p.folder.forJob(checkpointsName), c.File, p.generation().forJob(), frozen.Mapped
	_, err = job.RunIn(runner, request)
	return err
}

// restore makes the generation's files from one of the draft's checkpoints.
func (d *draft) restore(c checkpoint, stepsFrom string) error {
	_, err := restoreJob.RunIn(d.runner, snapshotRequest{Store: d.folder.forJob(checkpointsName), File: c.File, Generation: d.generation().forJob(), StepsFrom: stepsFrom})
	return err
}

// rollBackTo returns the work that fills the generation.
func (d *draft) rollBackTo(c checkpoint, withSteps bool) func() error {
	d.Root, d.Former = c.Root, d.replaces.asFormer(sandbox.RolledBackFrom)
	stepsFrom := ""
	// Steps say how the root differs from its image.
	if withSteps && c.Root.Image == d.replaces.Root.Image {
		stepsFrom = d.replaces.generation().forJob()
	}
	return func() error {
		if err := d.restore(c, stepsFrom); err != nil {
			return fmt.Errorf("restore the checkpoint %q: %w", c.Tag, err)
		}
		return nil
	}
}

// copyFrom returns the work that fills the generation.
func (d *draft) copyFrom(ctx context.Context, original *place, withSteps bool) func() error {
	made := newCheckpoint(sandbox.ForkTag, d.Root)
	d.Checkpoints = []checkpoint{made}
	request := snapshotRequest{TwinStore: d.folder.forJob(checkpointsName), TwinGeneration: d.generation().forJob()}
	if withSteps {
		request.StepsFrom = original.generation().forJob()
	}
	return func() error {
		err := makeFor(d.Mapping, d.folder.path(checkpointsName))
		if err == nil {
			err = original.saveWith(ctx, d.runner, saveForTwinJob, made, request)
		}
		if err == nil {
			err = d.restore(made, "")
		}
		if err != nil {
			return fmt.Errorf("copy the sandbox %q: %w", original.Name, err)
		}
		d.runner.Dismiss()
		return nil
	}
}

func (p *place) Export(ctx context.Context, to io.Writer) error {
	if p.Root.Host != nil {
		return errors.New("the files of --image host are this machine's, and cannot be exported: use cp, or make a sandbox with --preset")
	}
	image, err := p.driver.openImage(p.Mapping, p.Root)
	if err != nil {
		return err
	}
	defer image.Release()
	frozen, err := p.generation().freeze(ctx)
	if err != nil {
		return err
	}
	defer frozen.Thaw()
	return p.generation().export(ctx, p.Mapping, image.Root, to)
}

// export writes the generation over the directory lower. Nothing may change it meanwhile.
func (g generation) export(ctx context.Context, m userns.Mapping, lower string, to io.Writer) error {
	directory, err := os.OpenFile(lower, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer directory.Close()
	_, err = exportJob.Run(ctx, m, g.forJob(), userns.Options{Dir: g.folder.parent(), Stdout: to, Files: []*os.File{directory}})
	return err
}
