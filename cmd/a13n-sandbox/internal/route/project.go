package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"a13n-sandbox/cmd/internal/claim"
	"a13n-sandbox/cmd/internal/copying"
	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/payload"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/client"
	"a13n-sandbox/proto/subpath"
)

// A project is what a command on an image gets of the user's files: a copy of its payloads, or else of the current directory.
type project struct {
	*sandbox.Once
	// path is the directory, absolute and without links.
	path string
	// files is nil without payloads.
	files *payload.Payload
	// obstacle says why nothing is copied, if so.
	obstacle string
}

// findProject takes what a refusal calls the root.
func findProject(ctx context.Context, spec sandbox.Spec, root string) (_ *project, err error) {
	for _, flag := range flagsOf(spec) {
		if slices.Contains([]string{"mount", "max-output", "audit"}, flag) {
			return nil, fmt.Errorf("--%s does not go with %s", flag, root)
		}
	}
	p := &project{Once: spec.Once}
	if p.Archives {
		return nil, fmt.Errorf("an archive of changes does not go with %s: to keep changes, use a named sandbox (a13n-sandbox create)", root)
	}
	bounds, err := envd.UserBounds()
	if err = cmp.Or(err, workspace.CheckInclude(p.Include)); err != nil {
		return nil, err
	}
	if p.path, err = p.AbsoluteDirectory(); err != nil {
		return nil, err
	}
	if p.path, _ = hostpath.Follow(p.path); p.Payloads != nil {
		p.files, err = payload.Survey(ctx, p.path, p.Payloads, payload.Options{Include: p.Include, ByAgent: p.Narrow})
		return p, err
	}
	if p.obstacle = hostpath.WhyNoProject(p.path); p.Narrow && !slices.Contains(p.Folders, p.Directory) {
		p.obstacle = "no folder is offered"
	}
	for _, hidden := range bounds.Hidden {
		if hidden, _ = hostpath.Follow(hidden); subpath.Within(hidden, p.path) || subpath.Within(p.path, hidden) {
			p.obstacle = fmt.Sprintf("confinement.hidden in %s hides %s", envd.JSONVariable, quote.Words(hidden))
		}
	}
	return p, nil
}

func (p *project) describe(outline *sandbox.Outline) {
	switch {
	case p.files != nil:
		outline.Add("payload", fmt.Sprintf("a copy of %s, in %s", quote.Words(p.Payloads...), sandbox.Workspace))
	case p.obstacle != "":
		outline.Add("payload", "none, since "+p.obstacle)
	default:
		outline.Add("payload", fmt.Sprintf("a copy of %s, in %s", quote.Words(p.path), sandbox.Workspace))
	}
	outline.Add("user", quote.IfSet(p.User))
	outline.Add("limits", sandbox.DescribeTimeout(p.Timeout))
	outline.Add("variables", quote.Words(p.VariableNames()...))
}

// send makes the copy. A command with payloads starts in it, and any other where the image says.
func (p *project) send(ctx context.Context, session *client.Session) (stage sandbox.Stage, err error) {
	var leftOut workspace.Report
	switch start := session.Descriptor().GetWorkingDirectory(); {
	case p.files != nil:
		stage.Directory = sandbox.Resolve(sandbox.Workspace, p.Workdir)
		leftOut, err = p.files.Report(), p.sendPayload(ctx, session)
	case p.obstacle != "":
		stage.Directory = p.Workdir
		stage.Notes = []string{fmt.Sprintf("running in %s with none of your files, since %s; start in a project's folder, or use --payload PATH",
			quote.Words(sandbox.Resolve(start, p.Workdir)), p.obstacle)}
	default:
		if stage.Directory = p.Workdir; start != sandbox.Workspace && p.Workdir == "" {
			stage.Notes = []string{fmt.Sprintf("running in %s, the image's WORKDIR; the copy of your project is in %s", quote.Words(start), sandbox.Workspace)}
		}
		leftOut, err = p.sendWhole(ctx, session)
	}
	if err != nil {
		return stage, fmt.Errorf("copy the project: %w", err)
	}
	stage.Notes = append(stage.Notes, leftOut.Lines("--include PATH takes one")...)
	return stage, nil
}

func (p *project) sendWhole(ctx context.Context, session *client.Session) (workspace.Report, error) {
	root, err := os.OpenRoot(p.path)
	if err != nil {
		return workspace.Report{}, err
	}
	defer root.Close()
	tree := copying.Tree{Root: root, Name: ".", Path: p.path, Options: workspace.Options{Include: p.Include}}
	report, err := tree.Send(ctx, session, sandbox.Workspace, copying.Record{}, copying.Unmetered{}.Add)
	return report.LeftOut, err
}

func (p *project) sendPayload(ctx context.Context, session *client.Session) (err error) {
	const prefix, name = "a13n-sandbox-payload-", "payload"
	claim.Sweep(os.TempDir(), prefix, name)
	scratch, err := claim.Directory(os.TempDir(), prefix)
	if err != nil {
		return fmt.Errorf("make a directory in TMPDIR: %w", err)
	}
	defer func() { err = errors.Join(err, scratch.Remove(name)) }()
	staged := filepath.Join(hostpath.OfFile(scratch.File), name)
	if err := p.files.Stage(ctx, staged, os.Geteuid(), os.Getegid()); err != nil {
		return err
	}
	return session.CopyIn(ctx, staged, sandbox.Workspace, nil)
}
