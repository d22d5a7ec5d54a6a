package box

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The labels of a sandbox's container, which its checkpoints inherit. Users keep both, so a change needs a new format.
const (
	labelFormat  = "a13n-sandbox.format"
	labelName    = "a13n-sandbox.name"
	labelID      = "a13n-sandbox.id"
	labelCreated = "a13n-sandbox.created"
	labelSpec    = "a13n-sandbox.spec"

	format = "1"
)

// A container is what the engine says of one.
type container struct {
	ID         string
	Name       string
	Created    time.Time
	State      struct{ Status string }
	Config     struct{ Labels map[string]string }
	HostConfig struct{ Memory, NanoCpus, PidsLimit int64 }
}

// sandboxName is empty for a container that has our labels only from its image, as one run by hand from a checkpoint does.
func (c *container) sandboxName() string {
	name := c.Config.Labels[labelName]
	if !strings.HasPrefix(strings.TrimPrefix(c.Name, "/"), containerName(name)) {
		return ""
	}
	return name
}

func (s *Sandbox) labels() ([]string, error) {
	spec, err := json.Marshal(s.Spec)
	return []string{
		labelFormat + "=" + format,
		labelName + "=" + s.Name,
		labelID + "=" + s.ID,
		labelCreated + "=" + s.Created.Format(time.RFC3339),
		labelSpec + "=" + string(spec),
	}, err
}

func (m *Manager) sandboxIn(c *container) (_ *Sandbox, err error) {
	labels := c.Config.Labels
	s := &Sandbox{Name: labels[labelName], ID: labels[labelID], State: c.State.Status, manager: m, container: c.ID}
	if labels[labelFormat] != format {
		return nil, fmt.Errorf("the sandbox %q has the format %q, which takes a later a13n-sandbox", s.Name, labels[labelFormat])
	}
	if s.Created, err = time.Parse(time.RFC3339, labels[labelCreated]); err == nil {
		err = json.Unmarshal([]byte(labels[labelSpec]), &s.Spec)
	}
	if err != nil {
		return nil, fmt.Errorf("the labels of the sandbox %q are damaged: %w", s.Name, err)
	}
	return s, nil
}

// containers returns those of sandboxes that have a label, given as NAME or NAME=VALUE.
func (m *Manager) containers(ctx context.Context, label string) ([]*container, error) {
	found, err := described[container](ctx, m, "container", "--all", "--filter", "label="+label)
	return slices.DeleteFunc(found, func(c *container) bool { return c.sandboxName() == "" }), err
}

func (m *Manager) inspect(ctx context.Context, name string) (*container, error) {
	found, err := inspected[container](ctx, m, "container", name)
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// described lists containers or images, and returns all that the engine knows of each.
func described[T container | image](ctx context.Context, m *Manager, kind string, selection ...string) (found []*T, err error) {
	const tries = 3 // since someone may remove one between the two commands
	for range tries {
		listed, listErr := m.engine.Run(ctx, append([]string{kind, "ls", "--quiet", "--no-trunc"}, selection...)...)
		if listErr != nil || listed == "" {
			return nil, listErr
		}
		if found, err = inspected[T](ctx, m, kind, slices.Compact(slices.Sorted(strings.FieldsSeq(listed)))...); err == nil {
			break
		}
	}
	return found, err
}

func inspected[T container | image](ctx context.Context, m *Manager, kind string, names ...string) ([]*T, error) {
	printed, err := m.engine.Run(ctx, append([]string{kind, "inspect"}, names...)...)
	if err != nil {
		return nil, err
	}
	var found []*T
	if err := json.Unmarshal([]byte(printed), &found); err != nil || len(found) != len(names) {
		return nil, fmt.Errorf("%s %s inspect printed something other than was asked for", m.engine.Name(), kind)
	}
	return found, nil
}
