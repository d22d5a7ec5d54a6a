package box

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Checkpoint is a sandbox's file system at one time: an image, whose comment is its tag.
type Checkpoint struct {
	Tag     string    `json:"tag"`
	Created time.Time `json:"created"`
	// Image is the engine's name for it.
	Image string `json:"image"`
}

// An image is what the engine says of one.
type image struct {
	RepoTags []string
	Comment  string
	Created  time.Time
}

func (s *Sandbox) checkpointRepository() string { return "a13n-sandbox-checkpoint/" + s.ID }

func (s *Sandbox) checkpointImage(tag string) string {
	return s.checkpointRepository() + ":" + engineName(tag)
}

// Checkpoints returns the sandbox's, oldest first.
func (s *Sandbox) Checkpoints(ctx context.Context) ([]Checkpoint, error) {
	images, err := described[image](ctx, s.manager, "image", "--filter", "label="+labelID+"="+s.ID)
	checkpoints := []Checkpoint{}
	for _, found := range images {
		name := s.checkpointImage(found.Comment)
		// Podman puts a host before the name. An image that the user built on a checkpoint has the label alone.
		if slices.ContainsFunc(found.RepoTags, func(tagged string) bool { return strings.HasSuffix(tagged, name) }) {
			checkpoints = append(checkpoints, Checkpoint{found.Comment, found.Created, name})
		}
	}
	slices.SortFunc(checkpoints, func(a, b Checkpoint) int { return a.Created.Compare(b.Created) })
	return checkpoints, err
}

// FindCheckpoint returns the one with that tag.
func (s *Sandbox) FindCheckpoint(ctx context.Context, tag string) (Checkpoint, error) {
	checkpoints, err := s.Checkpoints(ctx)
	if err != nil {
		return Checkpoint{}, err
	}
	var tags []string
	for _, checkpoint := range checkpoints {
		if checkpoint.Tag == tag {
			return checkpoint, nil
		}
		tags = append(tags, strconv.Quote(checkpoint.Tag))
	}
	if tags == nil {
		return Checkpoint{}, fmt.Errorf("the sandbox %q has no checkpoints", s.Name)
	}
	return Checkpoint{}, fmt.Errorf("the sandbox %q has no checkpoint %q, only %s", s.Name, tag, strings.Join(tags, ", "))
}

// Checkpoint saves the file system, pausing the sandbox meanwhile. An empty tag is the next number.
func (s *Sandbox) Checkpoint(ctx context.Context, tag string) (Checkpoint, error) {
	earlier, err := s.Checkpoints(ctx)
	if err != nil {
		return Checkpoint{}, err
	}
	if tag == "" {
		tag = nextTag(earlier)
	}
	if err := CheckName(tag); err != nil {
		return Checkpoint{}, err
	}
	if slices.ContainsFunc(earlier, func(c Checkpoint) bool { return c.Tag == tag }) {
		return Checkpoint{}, fmt.Errorf("the sandbox %q has a checkpoint %q: choose another tag", s.Name, tag)
	}
	return s.commit(ctx, s.container, tag)
}

func nextTag(earlier []Checkpoint) string {
	var highest uint64
	for _, checkpoint := range earlier {
		if number, err := strconv.ParseUint(checkpoint.Tag, 10, 63); err == nil {
			highest = max(highest, number)
		}
	}
	return strconv.FormatUint(highest+1, 10)
}

// commit makes a checkpoint of s from any container.
func (s *Sandbox) commit(ctx context.Context, container, tag string) (Checkpoint, error) {
	checkpoint := Checkpoint{tag, time.Now().UTC(), s.checkpointImage(tag)}
	arguments := []string{"commit", "--message=" + tag, "--change=LABEL " + labelID + "=" + s.ID}
	if s.manager.engine.IsPodman(ctx) {
		arguments = append(arguments, "--format=docker", "--pause") // its own format has no comments
	}
	// The engine would finish anyway, and a fork would not know of the image.
	_, err := s.manager.engine.Run(context.WithoutCancel(ctx), append(arguments, container, checkpoint.Image)...)
	return checkpoint, err
}

// Rollback returns the files to a checkpoint, and ends every process. If it fails, the sandbox is as it was.
func (s *Sandbox) Rollback(ctx context.Context, tag string) error {
	checkpoint, err := s.FindCheckpoint(ctx, tag)
	if err != nil {
		return err
	}
	if err := s.CheckSecrets(); err != nil {
		return err
	}
	return s.replace(ctx, origin{image: checkpoint.Image, keeper: s.container})
}

// Export writes the file system as a tar stream.
func (s *Sandbox) Export(ctx context.Context, to io.Writer) error {
	return s.manager.engine.Pipe(ctx, nil, to, "export", s.container)
}
