package box

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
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
	// labelRemains marks a container that only stands for checkpoints which could not be removed.
	labelRemains = "a13n-sandbox.remains"

	// format 2 added keys and values to the spec. One of format 1 means the same in both.
	format = 2
)

// A container is what the engine says of one.
type container struct {
	ID      string
	Name    string
	Image   string
	Mounts  []mount
	Created time.Time
	State   struct{ Status string }
	Config  struct {
		Image  string
		Env    []string
		Labels map[string]string
	}
	HostConfig struct {
		Memory, NanoCpus, PidsLimit int64
		NetworkMode                 string
	}
}

type mount struct {
	Name, Destination string
	RW                bool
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
		labelFormat + "=" + strconv.Itoa(cmp.Or(s.format, format)),
		labelName + "=" + s.Name,
		labelID + "=" + s.ID,
		labelCreated + "=" + s.Created.Format(time.RFC3339),
		labelSpec + "=" + string(spec),
	}, err
}

func (m *Manager) sandboxIn(c *container) *Sandbox {
	labels := c.Config.Labels
	s := &Sandbox{Name: labels[labelName], ID: labels[labelID], State: c.State.Status, Created: c.Created, manager: m, container: c.ID}
	if number, err := strconv.ParseUint(labels[labelFormat], 10, 64); err == nil && number > format {
		s.Err = fmt.Errorf("the sandbox %q has the format %d, which %w", s.Name, number, errLaterFormat)
	} else if err := s.read(labels); err != nil {
		s.Err = fmt.Errorf("the labels of the sandbox %q are damaged, so it can only be deleted: %w", s.Name, err)
	} else if labels[labelRemains] != "" {
		s.Err = s.remainsError()
	}
	if s.Err != nil {
		s.State = "unusable"
	}
	s.forgetDroppedDefaults(c)
	s.proxies = proxiesIn(c.Config.Env)
	return s
}

// read takes all of the labels, or none.
func (s *Sandbox) read(labels map[string]string) error {
	number, err := strconv.Atoi(labels[labelFormat])
	if err != nil || number < 1 {
		return fmt.Errorf("%q is no format", labels[labelFormat])
	}
	if labels[labelID] == "" {
		return errors.New("there is no identity")
	}
	created, err := time.Parse(time.RFC3339, labels[labelCreated])
	if err != nil {
		return err
	}
	var spec Spec
	if err := json.Unmarshal([]byte(labels[labelSpec]), &spec); err != nil {
		return err
	}
	// No defaults here: a network that has gone missing must not become an open one.
	if err := spec.checkWords(); err != nil {
		return err
	}
	s.format, s.Created, s.Spec = number, created, spec
	return nil
}

// PredatesPublic reports whether the sandbox is from a release in which no network lay between open and listed.
func (s *Sandbox) PredatesPublic() bool { return s.format == 1 }

// containers returns those of all sandboxes.
func (m *Manager) containers(ctx context.Context) ([]*container, error) {
	found, err := described[container](ctx, m, "container", "--all", "--filter", "label="+labelName, "--filter", "name="+containerPrefix)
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
