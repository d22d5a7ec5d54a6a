package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"

	"a13n-sandbox/cmd/internal/agent"
	"a13n-sandbox/cmd/internal/copying"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace/review"
	"a13n-sandbox/proto/client"
)

// names yields the Request's, or else those to try for a new sandbox: the project's own with suffix, then with a number too.
func (t *Task) names(suffix string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if t.request.Name != "" {
			yield(t.request.Name)
			return
		}
		stem := sandbox.HostName(filepath.Base(t.request.Project))
		for number, name := 2, stem; yield(name + suffix); number++ {
			name = fmt.Sprint(stem, "-", number)
		}
	}
}

// Plan tells what a new sandbox for r would be, and makes nothing.
func Plan(ctx context.Context, manager *sandbox.Manager, r Request) (sandbox.Plan, error) {
	return (&Task{manager: manager, request: r}).plan(ctx)
}

func (t *Task) plan(ctx context.Context) (sandbox.Plan, error) {
	if err := cmp.Or(t.request.checkList(t.request.Spec.Network), t.chooseKeys()); err != nil {
		return sandbox.Plan{}, err
	}
	return t.manager.PlanWithRoot(t.request.Spec, presetFor(t.request.Project), func(spec sandbox.Spec) (sandbox.Plan, error) { return t.planFor(ctx, spec) })
}

// create makes the sandbox under the first of names that is free.
func (t *Task) create(ctx context.Context, names iter.Seq[string]) error {
	plan, err := t.plan(ctx)
	if err != nil {
		return err
	}
	kept := settings{Hide: t.request.hidden()}.with(t.request.Include)
	copyIn := review.Copy{
		Project: plan.Project, Options: kept.options(), Progress: t.request.Progress, Done: func(r copying.Report) { t.LeftOut = r.LeftOut },
	}.Furnish(t.manager)
	furnish := func(ctx context.Context, session *client.Session) error {
		// Before the copy, or the wait for the disk would include that.
		if err := kept.write(t.manager.Folder(session.Descriptor().GetDeviceId())); err != nil {
			return err
		}
		if t.agent != nil {
			t.agent.MakeStateParents(ctx, session)
		}
		return copyIn(ctx, session)
	}
	for name := range names {
		if err = nil; t.request.Confirm != nil {
			err = t.request.Confirm(name, plan.Spec)
		}
		if err == nil {
			t.Sandbox, err = t.manager.Create(ctx, name, plan, furnish)
		}
		if _, isTaken := errors.AsType[*sandbox.NameTakenError](err); !isTaken {
			break
		}
	}
	if err != nil {
		return err
	}
	t.IsNew = true
	t.Connection, err = t.Sandbox.Connect(ctx, sandbox.Use{})
	return err
}

func presetFor(project string) string {
	for _, sign := range []struct{ file, preset string }{
		{"package.json", "node"}, {"pyproject.toml", "python"}, {"requirements.txt", "python"}, {"setup.py", "python"}, {"Package.swift", "swift"},
	} {
		if _, err := os.Lstat(filepath.Join(project, sign.file)); err == nil {
			return sign.preset
		}
	}
	return "blank"
}

func (t *Task) planFor(ctx context.Context, spec sandbox.Spec) (_ sandbox.Plan, err error) {
	if spec.Project = t.request.Project; t.request.Skills != nil {
		spec.Labels = with(spec.Labels, cleanLabel, t.agent.Name)
	}
	if t.request.addNetwork(&spec); t.agent != nil {
		err = t.agent.AddTo(&spec)
	} else {
		err = agent.ShowCache(&spec) // for an agent of a later run
	}
	if err != nil {
		return sandbox.Plan{}, err
	}
	return t.manager.Plan(ctx, spec, nil)
}
