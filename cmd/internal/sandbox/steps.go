package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// ErrNoSteps is in the error for a sandbox that keeps none.
var ErrNoSteps = errors.New("keeps no steps")

// CheckSteps says why the sandbox keeps no steps, if so.
func (s *Sandbox) CheckSteps() error {
	if s.KeepsSteps {
		return nil
	}
	return fmt.Errorf("the sandbox %q %w, since it was made without a project or by an earlier release", s.Name, ErrNoSteps)
}

// A step's base names what its workspace descends from. Package review keeps those, and reads these two words as well.
const (
	// UnknownBase keeps a step from taking its parent's.
	UnknownBase = "unknown"
	// NotAtBase ends the base of a step 0 whose workspace may differ from it.
	NotAtBase = "+"
)

// StepSettings say what a sandbox's steps cover, and what ends one besides a command or a hook.
type StepSettings struct {
	// Base is that of step 0. A history that has begun keeps its own.
	Base string
	// LeftOut are absolute paths that no step covers from now on, in addition to those given earlier.
	LeftOut []string
	// TurnHosts are an agent's models. A message to one ends a step.
	TurnHosts []string
	// OnPause ends a step at each pause in the changes.
	OnPause bool
}

// KeepSteps makes the files as they are step 0, or changes the settings of a history that has begun.
// It does nothing with a daemon that has no history.
func (m *Manager) KeepSteps(ctx context.Context, session *client.Session, settings StepSettings) error {
	if !offersSteps(session) {
		return nil
	}
	_, err := session.HistoryStart(ctx, &eipv1.HistoryStartParams{
		Workspace: Workspace, Base: settings.Base, LeftOut: settings.LeftOut,
		TurnHosts: settings.TurnHosts, OnPause: settings.OnPause, BudgetBytes: m.options.StepsBudget,
	})
	if err != nil {
		return fmt.Errorf("begin to keep steps: %w", err)
	}
	return nil
}

func offersSteps(session *client.Session) bool {
	return slices.Contains(session.Descriptor().GetAvailableMethods(), wire.MethodOf(new(eipv1.HistoryStartParams)).GetName())
}

// thenKeepSteps returns a Furnish that ends with step 0, unless furnish makes that itself.
func (m *Manager) thenKeepSteps(spec Spec, furnish Furnish) Furnish {
	if !spec.KeepsSteps {
		return furnish
	}
	return func(ctx context.Context, session *client.Session) error {
		if furnish != nil {
			if err := furnish(ctx, session); err != nil {
				return err
			}
		}
		if !offersSteps(session) {
			return nil
		}
		if _, err := session.HistoryList(ctx, new(eipv1.HistoryListParams)); !client.IsNoHistory(err) {
			return err
		}
		return m.KeepSteps(ctx, session, StepSettings{})
	}
}

// BeginStep gives earlier changes a step of their own, so that the one that end records has only what came since.
// Neither does anything in a sandbox that keeps no steps.
func (c *Connection) BeginStep(ctx context.Context, label string) (end func() error) {
	if c.keepsSteps() {
		_, _ = recordFound(ctx, c.Session) // end fails too, or records them
	}
	return func() error { return c.EndStep(ctx, label) }
}

// EndStep makes a step of what has changed, if anything has, even once ctx has ended. Secrets are taken out of label.
func (c *Connection) EndStep(ctx context.Context, label string) error {
	if !c.keepsSteps() {
		return nil
	}
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), stepPatience)
		defer cancel()
	}
	_, err := c.Session.HistoryRecord(ctx, &eipv1.HistoryRecordParams{Cause: eipv1.StepCause_COMMAND, Label: c.record.safeLabel(label)})
	if err == nil || ctx.Err() != nil || client.IsNoHistory(err) || errors.Is(err, client.ErrDisconnected) {
		return nil // the next step has these changes
	}
	return fmt.Errorf("no step was recorded: %w", err)
}

func (c *Connection) keepsSteps() bool { return c.record.KeepsSteps && offersSteps(c.Session) }

// recordFound makes a step of the changes that none has yet, and returns the current one.
func recordFound(ctx context.Context, session *client.Session) (*eipv1.Step, error) {
	recorded, err := session.HistoryRecord(ctx, &eipv1.HistoryRecordParams{Cause: eipv1.StepCause_FOUND})
	return recorded.GetCurrent(), err
}

// withSteps runs work in the Session of a sandbox that keeps steps.
func (s *Sandbox) withSteps(ctx context.Context, work func(*client.Session) error) error {
	if err := s.CheckSteps(); err != nil {
		return err
	}
	connection, err := s.Connect(ctx, Use{})
	if err != nil {
		return err
	}
	defer connection.Close()
	if !offersSteps(connection.Session) {
		return fmt.Errorf("the sandbox %q %w, since it runs its image's own a13n-envd", s.Name, ErrNoSteps)
	}
	return work(connection.Session)
}
