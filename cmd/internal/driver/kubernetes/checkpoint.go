package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/sandbox"
)

var errNoKeeper = errors.New("the container that keeps its checkpoints has ended")

func newCheckpoint(tag string) checkpoint {
	return checkpoint{Tag: tag, Created: time.Now().UTC().Truncate(time.Second), File: sandbox.RandomWord()}
}

func (c checkpoint) public() sandbox.Checkpoint {
	return sandbox.Checkpoint{Tag: c.Tag, Created: c.Created}
}

func (c checkpoint) path() string { return keeperCheckpoints + "/" + c.File }

// rescue is the checkpoint that stands for the workspace of a sandbox whose container has ended. A rollback to another saves it.
func (p *place) rescue() checkpoint {
	return newCheckpoint("lost" + p.Pod.Name[strings.LastIndexByte(p.Pod.Name, '-')+1:])
}

// saveRescue makes it a checkpoint like the others. A second try writes the same file.
func (p *place) saveRescue(ctx context.Context) error {
	rescued := p.rescue()
	rescued.File = "lost-" + p.Pod.UID
	if err := p.Pod.save(ctx, rescued); err != nil {
		return err
	}
	return p.update(ctx, func(s *stored) error {
		s.Checkpoints = append(slices.DeleteFunc(slices.Clone(s.Checkpoints), func(c checkpoint) bool { return c.Tag == rescued.Tag }), rescued)
		return nil
	})
}

func (p *place) Checkpoints(context.Context) (checkpoints []sandbox.Checkpoint, _ error) {
	if !p.hasKeeper() {
		return nil, nil
	}
	for _, c := range p.stored.Checkpoints {
		checkpoints = append(checkpoints, c.public())
	}
	if rescue := p.rescue(); p.loss != "" && !slices.Contains(sandbox.Tags(checkpoints), rescue.Tag) {
		checkpoints = append(checkpoints, rescue.public())
	}
	return checkpoints, nil
}

// Lost implements sandbox.LossReporter.
func (p *place) Lost([]sandbox.Checkpoint) (tags []string, cause string) {
	if !p.hasKeeper() {
		for _, c := range p.stored.Checkpoints {
			tags = append(tags, c.Tag)
		}
	}
	return tags, errNoKeeper.Error()
}

func (p *place) Checkpoint(ctx context.Context, tag string) (sandbox.Checkpoint, error) {
	made := newCheckpoint(tag)
	if !p.hasKeeper() {
		return made.public(), fmt.Errorf("save the sandbox %q: %w", p.Name, errNoKeeper)
	} else if err := p.Pod.holding(ctx, func() error { return p.Pod.save(ctx, made) }); err != nil {
		return made.public(), fmt.Errorf("save the sandbox %q: %w", p.Name, err)
	}
	sandbox.Step(ctx, "saved")
	return made.public(), p.update(ctx, func(s *stored) error {
		if slices.ContainsFunc(s.Checkpoints, func(c checkpoint) bool { return c.Tag == tag }) {
			return p.errChanged()
		}
		s.Checkpoints = append(slices.Clone(s.Checkpoints), made)
		return nil
	})
}

func (p *place) Former(ctx context.Context) (sandbox.Former, error) {
	f := p.stored.Former
	if f == nil {
		return sandbox.NoFormer, nil
	}
	found, err := p.driver.api.Pods().Get(ctx, f.Pod.Name)
	if err != nil || f.Pod.lossOf(found) != "" {
		return sandbox.NoFormer, err
	}
	return f.Kind, nil
}

func (p pod) save(ctx context.Context, c checkpoint) error {
	return p.run(ctx, keeperName, nil, nil, launch.PodSave, c.path(), strconv.FormatUint(p.DiskBytes, 10))
}

// copyTo gives another pod's keeper a directory of this one's. The bytes pass through this process, since pods need not reach each other.
func (p pod) copyTo(ctx context.Context, other pod, directory string) error {
	packed := p.output(ctx, keeperName, launch.PodPack, directory)
	defer packed.Close()
	return other.run(ctx, keeperName, packed, nil, launch.PodUnpack, directory)
}
