package container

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

	"a13n-sandbox/cmd/internal/sandbox"
)

// The labels of a sandbox's container, which its checkpoints inherit. Users keep both, so a change needs a new format.
const (
	labelFormat  = "a13n-sandbox.format"
	labelName    = "a13n-sandbox.name"
	labelID      = "a13n-sandbox.id"
	labelCreated = "a13n-sandbox.created"
	labelSpec    = "a13n-sandbox.spec"
	// labelRoot is only on a sandbox whose spec has an image.
	labelRoot = "a13n-sandbox.root"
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
	State   struct{ Status sandbox.State }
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

func (p *place) labels() ([]string, error) {
	spec, err := json.Marshal(p.Spec)
	labels := []string{
		labelFormat + "=" + strconv.Itoa(cmp.Or(p.format, format)),
		labelName + "=" + p.Name,
		labelID + "=" + p.ID,
		labelCreated + "=" + p.Created.Format(time.RFC3339),
		labelSpec + "=" + string(spec),
	}
	if p.root != nil {
		text, rootErr := json.Marshal(p.root)
		labels, err = append(labels, labelRoot+"="+string(text)), cmp.Or(err, rootErr)
	}
	return labels, err
}

func (d *Driver) sandboxIn(c *container) *place {
	labels := c.Config.Labels
	p := &place{record: record{Name: labels[labelName], ID: labels[labelID], State: c.State.Status, Created: c.Created}, driver: d, container: c.ID}
	if number, err := strconv.ParseUint(labels[labelFormat], 10, 64); err == nil && number > format {
		p.Err = fmt.Errorf("the sandbox %q has the format %d, which %w", p.Name, number, sandbox.ErrLaterFormat)
	} else if err := p.read(labels); err != nil {
		p.Err = fmt.Errorf("the labels of the sandbox %q are damaged, so it can only be deleted: %w", p.Name, err)
	} else if labels[labelRemains] != "" {
		p.Err = p.remainsError()
	}
	if p.Err != nil {
		p.State = sandbox.Unusable
	}
	p.forgetDroppedDefaults(c)
	p.proxies = proxiesIn(c.Config.Env)
	return p
}

// read takes all of the labels, or none.
func (p *place) read(labels map[string]string) error {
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
	var spec sandbox.Spec
	if err := json.Unmarshal([]byte(labels[labelSpec]), &spec); err != nil {
		return err
	}
	if err := spec.CheckWords(); err != nil {
		return err
	}
	if spec.Image != "" {
		if p.root, err = rootIn(labels); err != nil {
			return err
		}
	}
	p.format, p.Created, p.Spec = number, created, spec
	return nil
}

// containers returns those of all sandboxes.
func (d *Driver) containers(ctx context.Context) ([]*container, error) {
	found, err := described[container](ctx, d, "container", "--all", "--filter", "label="+labelName, "--filter", "name="+containerPrefix)
	return slices.DeleteFunc(found, func(c *container) bool { return c.sandboxName() == "" }), err
}

func (d *Driver) inspect(ctx context.Context, name string) (*container, error) {
	found, err := inspected[container](ctx, d, "container", name)
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// described lists containers or images, and returns all that the engine knows of each.
func described[T container | image](ctx context.Context, d *Driver, kind string, selection ...string) (found []*T, err error) {
	// Someone may remove one between the two commands, so a failure counts only if the list has not changed.
	const tries = 3
	for failures, earlier := 1, ""; failures < tries; {
		listed, listErr := d.engine.Run(ctx, append([]string{kind, "ls", "--quiet", "--no-trunc"}, selection...)...)
		if listErr != nil || listed == "" {
			return nil, listErr
		}
		if found, err = inspected[T](ctx, d, kind, slices.Compact(slices.Sorted(strings.FieldsSeq(listed)))...); err == nil {
			break
		} else if listed == earlier {
			failures++
		}
		earlier = listed
	}
	return found, err
}

func inspected[T container | image](ctx context.Context, d *Driver, kind string, names ...string) ([]*T, error) {
	printed, err := d.engine.Run(ctx, append([]string{kind, "inspect"}, names...)...)
	if err != nil {
		return nil, err
	}
	var found []*T
	if err := json.Unmarshal([]byte(printed), &found); err != nil || len(found) != len(names) {
		return nil, fmt.Errorf("%s %s inspect printed something other than was asked for", d.engine.Name(), kind)
	}
	return found, nil
}
