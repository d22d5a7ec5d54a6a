package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
)

// A Launch is a command, and the Plan of the sandbox that will be made for it. It serves one Run or Start.
type Launch struct {
	Route
	manager  *sandbox.Manager
	plan     sandbox.Plan
	archives Archives
	// project is nil unless the sandbox has a root of its own.
	project *project
	// window is nil unless the route is Windows Sandbox, where no Manager makes a sandbox.
	window *drivers.WindowPlan
}

// Prepare plans a Spec that has a Once, and makes nothing. An empty Network asks for nothing: none if the Route confines.
func (r Route) Prepare(ctx context.Context, spec sandbox.Spec, archives Archives) (_ *Launch, err error) {
	spec.Once.Archives = archives != Archives{}
	if err := cmp.Or(r.checkFlags(flagsOf(spec)), checkCommand(spec.Once), spec.CheckSecrets()); err != nil {
		return nil, err
	}
	if spec.Network = cmp.Or(spec.Network, sandbox.NetworkNone); r.Property != Untrusted {
		spec.Network = sandbox.NetworkOpen
	}
	l := &Launch{Route: r, archives: archives}
	if r.Property == UntrustedWindows {
		l.plan.Spec = spec
		l.window, err = drivers.WindowsSandbox.Plan(ctx, spec.Once)
		return l, err
	}
	inWSL, forHostImage := r.driver == nil, drivers.ForHostImage
	if inWSL {
		forHostImage = drivers.WSL
	}
	if spec.Image == sandbox.HostImage && spec.Preset == "" {
		if spec.Driver != "" && spec.Driver != forHostImage {
			return nil, fmt.Errorf("only the %s driver can show this machine as an image, and not %q", forHostImage, spec.Driver)
		}
		spec.Image, spec.Driver = "", "" // which is what the route gives anyway
	}
	switch {
	case !spec.IsLaidOut():
		if l.project, err = findProject(ctx, spec, "--image or --preset"); err == nil {
			l.manager, err = drivers.Open()
		}
	case spec.Driver != "":
		err = errors.New("--driver goes with --image or --preset")
	case inWSL: // the distribution's own programs, and a copy of the project
		spec.Image, spec.Driver = sandbox.HostImage, forHostImage
		if l.project, err = findProject(ctx, spec, "a sandbox in WSL"); err == nil {
			l.manager, err = drivers.OpenWSL()
		}
	default:
		spec.Driver, l.manager = r.driver.Name(), drivers.OpenFor(r.driver)
	}
	if err != nil {
		return nil, err
	}
	l.plan, err = l.manager.Plan(ctx, spec, nil)
	return l, err
}

func checkCommand(once *sandbox.Once) error {
	names := once.VariableNames()
	switch i := slices.IndexFunc(names, func(name string) bool { return name == "" || strings.Contains(name, "=") }); {
	case len(once.Argv) == 0:
		return errors.New("there is no command")
	case once.Timeout < 0:
		return errors.New("the timeout must not be negative")
	case i >= 0:
		return fmt.Errorf("%q is no name for a variable", names[i])
	default:
		return nil
	}
}

// Describe returns the plan as a table. It does not have the Exposure.
func (l *Launch) Describe(ctx context.Context) (string, error) {
	outline := new(sandbox.Outline)
	outline.Add("route", fmt.Sprintf("%s: %s, since %s", l.Property, l.Boundary, l.Reason))
	outline.Add("command", quote.Words(l.plan.Once.Argv...))
	if l.project != nil {
		l.project.describe(outline)
	}
	if l.window != nil {
		l.window.Describe(outline)
	} else if err := l.plan.Describe(ctx, outline); err != nil {
		return "", err
	}
	outline.Add("import", quote.IfSet(l.archives.Import))
	outline.Add("export", quote.IfSet(l.archives.Export))
	return Table(outline), nil
}

// DryRun returns the plan, and what the user would have to agree to.
func (l *Launch) DryRun(ctx context.Context) (string, error) {
	text, err := l.Describe(ctx)
	if err == nil && l.Exposure != "" {
		text += "\n" + l.Exposure + "\n"
	}
	return text, err
}

// Table words an outline for a terminal.
func Table(outline *sandbox.Outline) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, fact := range outline.Facts {
		if fact.Text != "" {
			fmt.Fprintf(table, "%s\t%s\n", fact.Subject, fact.Text)
		}
	}
	if len(outline.Mounts) > 0 {
		fmt.Fprintln(table, "\nmounts, in order")
	}
	for _, mount := range outline.Mounts {
		fmt.Fprintf(table, "  %s\t%s\n", mount.Subject, mount.Text)
	}
	_ = table.Flush() // a Builder cannot fail
	return exit.Printable(text.String())
}
