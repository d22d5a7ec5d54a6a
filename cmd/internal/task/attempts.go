package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/subpath"
)

const (
	// attemptsLabel has the time at which all attempts at one task were asked for.
	attemptsLabel = "attempts"
	// AttemptVariable tells the program of an attempt its number, from 1.
	AttemptVariable = "A13N_SANDBOX_ATTEMPT"

	maxAttempts = 16
)

// OpenAttempts makes so many new sandboxes with the same files, named NAME-1 and so on. If it fails, it leaves none.
func OpenAttempts(ctx context.Context, manager *sandbox.Manager, r Request, count int) (_ []*Task, err error) {
	if count < 2 || count > maxAttempts {
		return nil, fmt.Errorf("the number of attempts must be 2 to %d", maxAttempts)
	} else if !r.Spec.Ports.IsZero() {
		return nil, errors.New("attempts cannot share a port: give one of them its own afterwards, with ports")
	}
	r.Spec.Labels = with(r.Spec.Labels, attemptsLabel, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"))
	first := &Task{manager: manager, request: r}
	if first.unlock, err = manager.LockProject(ctx, r.Project); err != nil {
		return nil, err
	}
	defer first.unlock()
	tasks := []*Task{first}
	defer func() {
		if err != nil {
			err = errors.Join(err, Discard(ctx, tasks))
		}
	}()
	names, err := first.attemptNames(ctx, count)
	if err != nil {
		return nil, err
	}
	if err := first.create(ctx, slices.Values(names[:1])); err != nil {
		return nil, err
	}
	for _, name := range names[1:] {
		twin := &Task{manager: manager, request: r, agent: first.agent, IsNew: true, LeftOut: first.LeftOut, unlock: first.unlock}
		tasks = append(tasks, twin)
		if twin.Sandbox, err = first.Sandbox.Fork(ctx, name); err == nil {
			twin.Connection, err = twin.Sandbox.Connect(ctx, sandbox.Use{})
		}
		if err != nil {
			return nil, err
		}
	}
	for i, t := range tasks {
		t.request.Variables = with(r.Variables, AttemptVariable, fmt.Sprint(i+1))
	}
	return tasks, nil
}

// with returns a copy of m that has value under key.
func with(m map[string]string, key, value string) map[string]string {
	changed := map[string]string{}
	maps.Copy(changed, m)
	changed[key] = value
	return changed
}

func (t *Task) attemptNames(ctx context.Context, count int) (names []string, err error) {
	for stem := range t.names("-try") {
		for names, err = nil, nil; len(names) < count && err == nil; {
			names = append(names, fmt.Sprint(stem, "-", len(names)+1))
			err = t.manager.CheckFree(ctx, names[len(names)-1], t.request.Spec.Driver)
		}
		if _, isTaken := errors.AsType[*sandbox.NameTakenError](err); !isTaken {
			break
		}
	}
	return names, err
}

// Discard closes attempts that have failed to start, and deletes their sandboxes.
func Discard(ctx context.Context, tasks []*Task) (err error) {
	ctx, cancel := sandbox.Regardless(ctx)
	defer cancel()
	for _, t := range tasks {
		if t.Close(); t.Sandbox != nil {
			err = errors.Join(err, t.Sandbox.Delete(ctx))
		}
	}
	return err
}

// LatestAttempts returns those at the last task that had any, of a project around directory.
func LatestAttempts(ctx context.Context, manager *sandbox.Manager, directory string) ([]*sandbox.Sandbox, error) {
	all, err := listAttempts(ctx, manager, func(box *sandbox.Sandbox) bool { return subpath.Within(box.Project, directory) })
	if len(all) == 0 {
		return nil, err
	}
	latest := slices.MaxFunc(all, func(a, b *sandbox.Sandbox) int {
		return cmp.Or(len(a.Project)-len(b.Project), cmp.Compare(a.Labels[attemptsLabel], b.Labels[attemptsLabel]))
	})
	return slices.DeleteFunc(all, func(box *sandbox.Sandbox) bool { return !atSameTask(box, latest) }), nil
}

func atSameTask(a, b *sandbox.Sandbox) bool {
	return a.Project == b.Project && a.Labels[attemptsLabel] == b.Labels[attemptsLabel]
}

// listAttempts returns those that are wanted, in the order of their numbers.
func listAttempts(ctx context.Context, manager *sandbox.Manager, wanted func(*sandbox.Sandbox) bool) ([]*sandbox.Sandbox, error) {
	all, err := manager.List(ctx)
	if err != nil && !sandbox.IsUnavailable(err) {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(box *sandbox.Sandbox) bool {
		return box.Project == "" || box.Labels[attemptsLabel] == "" || !wanted(box)
	})
	slices.SortStableFunc(all, func(a, b *sandbox.Sandbox) int { return len(a.Name) - len(b.Name) })
	return all, nil
}

// IsAttempt reports whether box is one of several at a task.
func IsAttempt(box *sandbox.Sandbox) bool { return box.Labels[attemptsLabel] != "" }

// AttemptsBeside returns all at the same task as box, which is among them, or none if it is no attempt.
func AttemptsBeside(ctx context.Context, manager *sandbox.Manager, box *sandbox.Sandbox) ([]*sandbox.Sandbox, error) {
	if !IsAttempt(box) {
		return nil, nil
	}
	return listAttempts(ctx, manager, func(other *sandbox.Sandbox) bool { return atSameTask(box, other) })
}

// CheckAlone refuses box if it was not chosen by name, and other attempts have as good a claim.
func CheckAlone(ctx context.Context, manager *sandbox.Manager, box *sandbox.Sandbox) error {
	attempts, err := AttemptsBeside(ctx, manager, box)
	if err != nil || len(attempts) < 2 {
		return err
	}
	var names []string
	for _, attempt := range attempts {
		names = append(names, attempt.Name)
	}
	return fmt.Errorf("this project's latest run has %d attempts: name one of %s", len(names), strings.Join(names, ", "))
}
