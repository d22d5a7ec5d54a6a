package container

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
)

func (p *place) checkpointRepository() string { return "a13n-sandbox-checkpoint/" + p.ID }

func (p *place) checkpointImage(tag string) string {
	return p.checkpointRepository() + ":" + sandbox.SafeName(tag)
}

// Checkpoints returns the sandbox's, oldest first.
func (p *place) Checkpoints(ctx context.Context) ([]sandbox.Checkpoint, error) {
	images, err := described[image](ctx, p.driver, "image", "--filter", "label="+labelID+"="+p.ID)
	checkpoints := []sandbox.Checkpoint{}
	for _, found := range images {
		name := p.checkpointImage(found.Comment)
		// Podman puts a host before the name. An image that the user built on a checkpoint has the label alone.
		if slices.ContainsFunc(found.RepoTags, func(tagged string) bool { return strings.HasSuffix(tagged, name) }) {
			checkpoints = append(checkpoints, sandbox.Checkpoint{Tag: found.Comment, Created: found.Created, Image: name})
		}
	}
	slices.SortFunc(checkpoints, func(a, b sandbox.Checkpoint) int { return a.Created.Compare(b.Created) })
	return checkpoints, err
}

// Lost names the checkpoints that the engine no longer has.
func (p *place) Lost(present []sandbox.Checkpoint) (tags []string, cause string) {
	return p.readTrace().missingFrom(sandbox.Tags(present)), fmt.Sprintf("`%s system prune --all` removes checkpoints, and so does removing their images", p.driver.engine.Name())
}

// Checkpoint pauses the sandbox meanwhile.
func (p *place) Checkpoint(ctx context.Context, tag string) (sandbox.Checkpoint, error) {
	made, err := p.commit(ctx, p.container, tag)
	if known := p.readTrace(); err == nil && known != nil {
		p.writeTrace(ctx, append(known.Checkpoints, tag))
	}
	return made, err
}

// commit makes a checkpoint of p from any container.
func (p *place) commit(ctx context.Context, container, tag string) (sandbox.Checkpoint, error) {
	checkpoint := sandbox.Checkpoint{Tag: tag, Created: time.Now().UTC(), Image: p.checkpointImage(tag)}
	arguments := []string{"commit", "--message=" + tag, "--change=LABEL " + labelID + "=" + p.ID}
	if p.driver.engine.IsPodman(ctx) {
		arguments = append(arguments, "--format=docker", "--pause") // its own format has no comments
	}
	// The engine would finish anyway, and a fork would not know of the image.
	if _, err := p.driver.engine.Run(context.WithoutCancel(ctx), append(arguments, container, checkpoint.Image)...); err != nil {
		return checkpoint, err
	}
	sandbox.Step(ctx, "committed")
	if err := p.hold(ctx, tag); err != nil {
		return checkpoint, fmt.Errorf("the checkpoint %q is made, but nothing keeps a prune of images from removing it: %w", tag, err)
	}
	return checkpoint, nil
}

// Export writes the file system as a tar stream.
func (p *place) Export(ctx context.Context, to io.Writer) error {
	return p.driver.engine.Pipe(ctx, nil, to, "export", p.container)
}
