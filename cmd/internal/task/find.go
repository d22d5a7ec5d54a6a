package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
)

// findSandbox returns nil if one is to be made.
func (t *Task) findSandbox(ctx context.Context) (*sandbox.Sandbox, error) {
	r := &t.request
	switch {
	case r.New, r.Skills != nil:
		return nil, nil
	case r.Name == "":
		return t.findLatest(ctx)
	}
	box, err := t.manager.Find(ctx, r.Name)
	switch {
	case errors.Is(err, sandbox.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	case box.Project == "":
		return nil, fmt.Errorf("the sandbox %q is no copy of a project: choose another name", box.Name)
	case box.Project != r.Project:
		return nil, fmt.Errorf("the sandbox %q is a copy of %q: run it from there, or choose another name", box.Name, box.Project)
	default:
		return box, nil
	}
}

// findLatest passes over attempts, clean rooms, and sandboxes that were made in another way: those are used only by name.
func (t *Task) findLatest(ctx context.Context) (*sandbox.Sandbox, error) {
	isOurs := func(box *sandbox.Sandbox) bool {
		kept, err := readSettings(box)
		return box.Project == t.request.Project && box.Labels[attemptsLabel]+box.Labels[trialLabel]+box.Labels[cleanLabel] == "" && (err != nil || kept.Format != 0)
	}
	switch latest, err := t.manager.Latest(ctx, t.request.Project); {
	case errors.Is(err, sandbox.ErrNotFound):
		return nil, nil
	case latest == nil:
		return nil, err
	case isOurs(latest):
		return latest, err
	}
	all, err := t.manager.List(ctx)
	if err != nil && !sandbox.IsUnavailable(err) {
		return nil, err
	}
	if all = slices.DeleteFunc(all, func(box *sandbox.Sandbox) bool { return !isOurs(box) }); len(all) == 0 {
		return nil, nil
	}
	latest := slices.MaxFunc(all, func(a, b *sandbox.Sandbox) int { return a.Created.Compare(b.Created) })
	return latest, latest.Err
}

// A DifferenceError refuses a sandbox that was made otherwise than is asked for now.
type DifferenceError struct {
	Sandbox string
	// Subjects are what differs, such as "image".
	Subjects []string
}

func (e *DifferenceError) Error() string {
	return fmt.Sprintf("the sandbox %q was made with another %s, which cannot be changed", e.Sandbox, strings.Join(e.Subjects, " and "))
}

// checkSame covers what adjustNetwork does not.
func checkSame(box *sandbox.Sandbox, asked sandbox.Spec) error {
	var subjects []string
	check := func(subject string, differs bool) {
		if differs {
			subjects = append(subjects, subject)
		}
	}
	check("driver", differs(asked.Driver, box.Driver))
	check("runtime-class", differs(asked.RuntimeClass, box.RuntimeClass))
	check("image or preset", differs(asked.Image, box.Image) || differs(asked.Preset, box.Preset))
	check("home mount", differs(asked.Home, box.Home))
	check("kind of network", differs(asked.Network, box.Network))
	check("memory limit", differs(asked.MemoryBytes, box.MemoryBytes) || asked.Lifted.Memory && box.MemoryBytes != 0)
	check("CPU limit", differs(asked.Millicores, box.Millicores))
	check("limit on processes", differs(asked.PIDs, box.PIDs) || asked.Lifted.PIDs && box.PIDs != 0)
	// One that ends sooner is within the time asked for, so the same command line works again.
	check("time to live", !asked.Expires.IsZero() && cmp.Or(box.Expires, asked.Expires.Add(1)).After(asked.Expires))
	for key, value := range asked.Labels {
		has, found := box.Labels[key]
		check(fmt.Sprintf("label %q", key), !found || has != value)
	}
	if subjects != nil {
		return &DifferenceError{box.Name, subjects}
	}
	return nil
}

// differs is false for what was not asked for.
func differs[T comparable](asked, has T) bool { return cmp.Or(asked, has) != has }
