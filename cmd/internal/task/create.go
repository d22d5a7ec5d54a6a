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

// create makes the sandbox under the first of names that is free.
func (t *Task) create(ctx context.Context, names iter.Seq[string]) error {
	if err := cmp.Or(t.request.checkList(t.request.Spec.Network), t.chooseKeys()); err != nil {
		return err
	}
	plan, err := t.plan(ctx)
	if err != nil {
		return err
	}
	kept := settings{}.with(t.request.Include)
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

// plan gives a Request that names no root this machine's own programs, or a preset where no driver can show those.
func (t *Task) plan(ctx context.Context) (sandbox.Plan, error) {
	spec := t.request.Spec
	if spec.Image != "" || spec.Preset != "" {
		return t.planFor(ctx, spec)
	}
	if spec.Driver == "" || spec.Driver == t.manager.HostDriver() {
		onHost := spec
		onHost.Image = sandbox.HostImage
		if plan, err := t.planFor(ctx, onHost); spec.Driver != "" || !sandbox.IsUnavailable(err) {
			return plan, err
		}
	}
	spec.Preset = presetFor(t.request.Project)
	return t.planFor(ctx, spec)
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
	spec.Project = t.request.Project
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
