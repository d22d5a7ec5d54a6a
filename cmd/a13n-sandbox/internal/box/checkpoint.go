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
	ID       string
	Config   struct{ Env []string }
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
	if i := slices.IndexFunc(checkpoints, func(c Checkpoint) bool { return c.Tag == tag }); i >= 0 {
		return checkpoints[i], nil
	}
	switch {
	case slices.Contains(s.readTrace().missingFrom(checkpoints), tag):
		return Checkpoint{}, s.lostError([]string{tag})
	case len(checkpoints) == 0:
		return Checkpoint{}, fmt.Errorf("the sandbox %q has no checkpoints", s.Name)
	default:
		return Checkpoint{}, fmt.Errorf("the sandbox %q has no checkpoint %q, only %s", s.Name, tag, quoted(tagsOf(checkpoints)))
	}
}

// CheckLost takes what Checkpoints returned, and names those that the engine has lost, if any.
func (s *Sandbox) CheckLost(present []Checkpoint) error {
	if lost := s.readTrace().missingFrom(present); len(lost) > 0 {
		return s.lostError(lost)
	}
	return nil
}

func (s *Sandbox) lostError(tags []string) error {
	return fmt.Errorf("the sandbox %q has lost %s: `%s system prune --all` removes checkpoints, and so does removing their images", s.Name, quoted(tags), s.manager.engine.Name())
}

func tagsOf(checkpoints []Checkpoint) (tags []string) {
	for _, checkpoint := range checkpoints {
		tags = append(tags, checkpoint.Tag)
	}
	return tags
}

func quoted(tags []string) string {
	texts := make([]string, len(tags))
	for i, tag := range tags {
		texts[i] = strconv.Quote(tag)
	}
	return strings.Join(texts, ", ")
}

// Checkpoint saves the file system, pausing the sandbox meanwhile. An empty tag is the next number.
func (s *Sandbox) Checkpoint(ctx context.Context, tag string) (Checkpoint, error) {
	earlier, err := s.Checkpoints(ctx)
	if err != nil {
		return Checkpoint{}, err
	}
	if tag == "" {
		// A lost checkpoint's number must not come to mean other files.
		tag = nextTag(append(tagsOf(earlier), s.readTrace().missingFrom(earlier)...))
	}
	if err := CheckName(tag); err != nil {
		return Checkpoint{}, err
	}
	if slices.ContainsFunc(earlier, func(c Checkpoint) bool { return c.Tag == tag }) {
		return Checkpoint{}, fmt.Errorf("the sandbox %q has a checkpoint %q: choose another tag", s.Name, tag)
	}
	made, err := s.commit(ctx, s.container, tag)
	if err == nil {
		s.writeTrace(ctx, append(earlier, made))
	}
	return made, err
}

func nextTag(earlier []string) string {
	var highest uint64
	for _, tag := range earlier {
		if number, err := strconv.ParseUint(tag, 10, 63); err == nil {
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
	if _, err := s.manager.engine.Run(context.WithoutCancel(ctx), append(arguments, container, checkpoint.Image)...); err != nil {
		return checkpoint, err
	}
	if err := s.hold(ctx, tag); err != nil {
		return checkpoint, fmt.Errorf("the checkpoint %q is made, but nothing keeps a prune of images from removing it: %w", tag, err)
	}
	return checkpoint, nil
}

// CheckRollback says why a sandbox that Lookup returned cannot be rolled back, if so. A removed one can, to a checkpoint that is left.
func (s *Sandbox) CheckRollback() error {
	if removed := s.removed(); removed != nil && len(removed.checkpoints) > 0 {
		return nil
	}
	return s.Err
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
	if s.removed() != nil {
		return s.revive(ctx, checkpoint.Image)
	}
	return s.replace(ctx, origin{image: checkpoint.Image, keeper: s.container})
}

// Export writes the file system as a tar stream.
func (s *Sandbox) Export(ctx context.Context, to io.Writer) error {
	return s.manager.engine.Pipe(ctx, nil, to, "export", s.container)
}
