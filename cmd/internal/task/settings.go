package task

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/cmd/internal/workspace/review"
	"a13n-sandbox/proto/client"
)

// settings are what a later Open must know. Their Format is zero for a sandbox that no Task has used.
type settings struct {
	Format  int      `json:"format"`
	Include []string `json:"include,omitempty"`
	// Hide is what a clean room does not get of the project.
	Hide []string `json:"hide,omitempty"`
}

func readSettings(box *sandbox.Sandbox) (s settings, _ error) {
	content, err := box.Folder().Read(settingsFile)
	if err != nil || content == nil {
		return s, err
	}
	if err := json.Unmarshal(content, &s); err != nil {
		return s, fmt.Errorf("%q is damaged: %w", box.Folder().Path(settingsFile), err)
	} else if s.Format != format {
		return s, fmt.Errorf("the sandbox %q %w", box.Name, sandbox.ErrLaterFormat)
	}
	return s, nil
}

func (s settings) with(include []string) settings {
	return settings{format, slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Include, include)))), s.Hide}
}

func (s settings) options() workspace.Options {
	return workspace.Options{Include: s.Include, LeaveIgnored: true, Hide: s.Hide}
}

func (s settings) write(folder sandbox.Folder) error {
	content, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return folder.Write(settingsFile, content)
}

// Behind returns the files that the user has changed since box last had them merged in.
func Behind(ctx context.Context, box *sandbox.Sandbox, session *client.Session) ([]string, error) {
	kept, err := readSettings(box)
	if err != nil {
		return nil, err
	}
	return review.Of(box, session).Behind(ctx, kept.options())
}

// Reset makes box anew, with a new copy of its project if it has one. That leaves out what the first copy did.
func Reset(ctx context.Context, manager *sandbox.Manager, box *sandbox.Sandbox) error {
	kept, err := readSettings(box)
	if err != nil {
		return err
	} else if box.Project == "" {
		return review.Reset(ctx, box, "", nil)
	}
	again := review.Copy{Project: box.Project}
	if kept.Format != 0 {
		again.Options = kept.options()
	}
	return review.Reset(ctx, box, box.Project, again.Furnish(manager))
}
