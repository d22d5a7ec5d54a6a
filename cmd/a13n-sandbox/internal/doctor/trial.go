package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	// trialLife ends the sandboxes of a trial that is killed outright. It includes the first download and build.
	trialLife = time.Hour
	// checkPatience turns a hang into a failure, except while a sandbox is made.
	checkPatience = 5 * time.Minute
)

// A trial is the short life of a sandbox that `doctor --test` leads.
type trial struct {
	manager *sandbox.Manager
	// spec is what the user has chosen, and from the first check on has the driver and the root.
	spec sandbox.Spec
	can  sandbox.Abilities
	plan sandbox.Plan
	box  *sandbox.Sandbox
	// names are those of all the sandboxes that it may have made.
	names []string
}

// A skip is the error of a check that the driver does not offer.
type skip string

func (s skip) Error() string { return string(s) }

// runTrial prints each line as it is known, so that a hang shows where it is.
func runTrial(ctx context.Context, out io.Writer, version string, spec sandbox.Spec) error {
	manager, err := drivers.Open()
	if err == nil {
		err = drivers.SettleRoot(&spec)
	}
	if err != nil {
		return err
	}
	t, passed := &trial{manager: manager, spec: spec}, true
	fmt.Fprintf(out, "a13n-sandbox %s on %s/%s\n", version, runtime.GOOS, runtime.GOARCH)
	report := func(ctx context.Context, c check) bool {
		started := time.Now()
		err := c.run(ctx)
		word, detail := "ok", c.shows
		if _, isSkipped := errors.AsType[skip](err); isSkipped {
			word, detail = "skipped", err.Error()
		} else if ctx.Err() != nil && err != nil {
			word, detail, passed = "stopped", context.Cause(ctx).Error(), false
		} else if err != nil {
			word, detail, passed = "FAILED", err.Error(), false
		}
		fmt.Fprintf(out, "%-10s  %-7s  %6.1f s  %s\n", c.name, word, time.Since(started).Seconds(), oneLine(detail))
		return err == nil
	}
	for _, c := range t.checks() {
		if isOK := report(ctx, c); !isOK && c.isNeeded || ctx.Err() != nil {
			passed = false
			break
		}
	}
	if t.names != nil {
		cleaning, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkPatience)
		defer cancel()
		report(cleaning, check{name: "delete", shows: "nothing is left but cached images", run: t.deleteAll})
	}
	if t.plan.Driver != "" {
		fmt.Fprintln(out)
		for _, fact := range t.plan.Facts() {
			fmt.Fprintln(out, oneLine(fact.String()))
		}
	}
	if !passed {
		fmt.Fprintln(out, "\nThe test has not passed. To report that, send all of this, and what `a13n-sandbox doctor` prints.")
		return &exit.Error{Code: 1}
	}
	_, err = fmt.Fprintf(out, "\nThe %s driver has passed.\n", t.plan.Driver)
	return err
}

// planAll asks for each limit that the driver says it can enforce. The defaults are those on memory and processes.
func (t *trial) planAll(ctx context.Context) (err error) {
	t.spec.Network, t.spec.Expires = sandbox.NetworkOpen, time.Now().UTC().Add(trialLife)
	// This plan only chooses the driver and the root, and has the one network that every driver takes.
	chosen, err := t.manager.PlanWithRoot(t.spec, "blank", func(spec sandbox.Spec) (sandbox.Plan, error) { return t.manager.Plan(ctx, spec, nil) })
	if err != nil {
		return err
	}
	t.spec.Driver, t.spec.Image, t.spec.Preset = chosen.Driver, chosen.Image, chosen.Preset
	if t.can, err = t.manager.Abilities(ctx, chosen.Driver); err != nil {
		return err
	}
	spec := t.spec
	if spec.KeepsSteps = true; t.can.WhyOnlyOpen == "" {
		spec.Network = sandbox.NetworkNone
	}
	if t.can.LimitsCPU {
		spec.Millicores = 1000
	}
	t.plan, err = t.manager.Plan(ctx, spec, nil)
	t.plan.Reason = chosen.Reason
	return err
}

func (t *trial) create(ctx context.Context, plan sandbox.Plan) (*sandbox.Sandbox, error) {
	name := "doctor-" + sandbox.RandomWord()
	t.names = append(t.names, name)
	return t.manager.Create(ctx, name, plan, nil)
}

// deleteAll goes by names, since a change that was interrupted may have been committed all the same.
func (t *trial) deleteAll(ctx context.Context) (failures error) {
	own := t.manager.Only(t.plan.Driver)
	for _, name := range t.names {
		box, err := own.Lookup(ctx, name)
		if err == nil {
			if err = box.Delete(ctx); err == nil {
				if _, err = own.Lookup(ctx, name); err == nil {
					err = errors.New("it is still there")
				}
			}
		}
		if !errors.Is(err, sandbox.ErrNotFound) {
			failures = errors.Join(failures, fmt.Errorf("run `a13n-sandbox delete %s`: %w", name, err))
		}
	}
	return failures
}
