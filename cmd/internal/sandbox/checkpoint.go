package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// onlyWorkspace words [Abilities.SavesOnlyWorkspace].
const onlyWorkspace = "only " + Workspace + ": after a rollback, and in a fork, all other files are as in a new sandbox"

func checkpointFacts(savesOnlyWorkspace bool) []Fact {
	if !savesOnlyWorkspace {
		return nil
	}
	return []Fact{{Subject: "checkpoints", Text: "have " + onlyWorkspace}}
}

// warnOfCoverage comes with each change that makes or uses a checkpoint.
func (s *Sandbox) warnOfCoverage(ctx context.Context) {
	if s.SavesOnlyWorkspace {
		Warn(ctx, fmt.Sprintf("The %s driver saves %s.", s.Driver, onlyWorkspace))
	}
}

// Checkpoints returns the sandbox's, oldest first.
func (s *Sandbox) Checkpoints(ctx context.Context) ([]Checkpoint, error) {
	checkpoints, err := s.place.Checkpoints(ctx)
	return append([]Checkpoint{}, checkpoints...), err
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
	switch lost, cause := s.lost(checkpoints); {
	case slices.Contains(lost, tag):
		return Checkpoint{}, s.lossError([]string{tag}, cause)
	case len(checkpoints) == 0:
		return Checkpoint{}, fmt.Errorf("the sandbox %q has no checkpoints", s.Name)
	default:
		return Checkpoint{}, fmt.Errorf("the sandbox %q has no checkpoint %q, only %s", s.Name, tag, QuoteTags(Tags(checkpoints)))
	}
}

// CheckLost takes what Checkpoints returned, and names those that something else has removed, if any.
func (s *Sandbox) CheckLost(present []Checkpoint) error {
	if lost, cause := s.lost(present); len(lost) > 0 {
		return s.lossError(lost, cause)
	}
	return nil
}

func (s *Sandbox) lost(present []Checkpoint) (tags []string, cause string) {
	if reporter, ok := s.place.(LossReporter); ok {
		return reporter.Lost(present)
	}
	return nil, ""
}

func (s *Sandbox) lossError(tags []string, cause string) error {
	return fmt.Errorf("the sandbox %q has lost %s: %s", s.Name, QuoteTags(tags), cause)
}

// Tags returns that of each checkpoint.
func Tags(checkpoints []Checkpoint) (tags []string) {
	for _, checkpoint := range checkpoints {
		tags = append(tags, checkpoint.Tag)
	}
	return tags
}

// QuoteTags lists tags for a message.
func QuoteTags(tags []string) string {
	texts := make([]string, len(tags))
	for i, tag := range tags {
		texts[i] = strconv.Quote(tag)
	}
	return strings.Join(texts, ", ")
}

// A TooManyCheckpointsError refuses one more.
type TooManyCheckpointsError struct{ Count int }

func (e *TooManyCheckpointsError) Error() string {
	return fmt.Sprintf("the sandbox has %d checkpoints", e.Count)
}

// Checkpoint saves the file system, and holds the sandbox's processes still meanwhile. An empty tag is
// the next number. Unless most is zero, a sandbox that has so many gets none.
func (s *Sandbox) Checkpoint(ctx context.Context, tag string, most int) (made Checkpoint, err error) {
	err = s.use(ctx, func() error {
		earlier, err := s.Checkpoints(ctx)
		if err != nil {
			return err
		}
		lost, _ := s.lost(earlier) // a lost checkpoint's number must not come to mean other files
		switch tag = cmp.Or(tag, nextTag(append(Tags(earlier), lost...))); {
		case most > 0 && len(earlier) >= most:
			return &TooManyCheckpointsError{len(earlier)}
		case slices.ContainsFunc(earlier, func(c Checkpoint) bool { return c.Tag == tag }):
			return fmt.Errorf("the sandbox %q has a checkpoint %q: choose another tag", s.Name, tag)
		}
		if err = CheckName(tag); err == nil {
			err = s.pinStep(ctx, tag)
		}
		if err == nil {
			s.warnOfCoverage(ctx)
			made, err = s.place.Checkpoint(ctx, tag)
		}
		return err
	})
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

// hasCheckpoints gives a sandbox the benefit of any doubt.
func (s *Sandbox) hasCheckpoints(ctx context.Context) bool {
	checkpoints, err := s.place.Checkpoints(ctx)
	return err != nil || len(checkpoints) > 0
}
