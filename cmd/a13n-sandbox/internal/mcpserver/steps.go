package mcpserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/a13n-sandbox/internal/steplog"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
)

const defaultLoggedSteps = 20

const logHelp = `List a sandbox's latest steps, oldest first. A step is a command, a write or a copy that changed a file. ` +
	`Each has its number for sandbox_undo and sandbox_diff, the first few of its files, and the hosts that were reached or denied.`

type logInput struct {
	named
	Last   int     `json:"last,omitempty" min:"1" max:"200" jsonschema:"How many steps to list. Default 20"`
	Before *uint64 `json:"before,omitempty" max:"9007199254740992" jsonschema:"List only steps with a lower number"`
}

type logOutput struct {
	sandbox.Log
	Notes []string `json:"notes,omitempty"`
}

func (o logOutput) read() (string, bool) {
	var text strings.Builder
	for _, line := range steplog.Lines(o.Log, time.Now().UTC()) {
		text.WriteString(line.Text + "\n")
	}
	return withNotes(text.String(), o.Notes...), false
}

func (s *server) log(ctx context.Context, _ *progress, in logInput) (out logOutput, _ error) {
	found, err := s.connections.find(ctx, in.Name)
	if err != nil {
		return out, err
	}
	if out.Log, err = found.Steps(ctx); err != nil {
		return out, adviseOnSteps(err)
	}
	for in.Before != nil && len(out.Steps) > 0 && out.Steps[len(out.Steps)-1].Number >= *in.Before {
		out.Steps, out.Traffic = out.Steps[:len(out.Steps)-1], sandbox.Traffic{}
	}
	if earlier := len(out.Steps) - cmp.Or(in.Last, defaultLoggedSteps); earlier > 0 {
		out.Steps = out.Steps[earlier:]
		out.Notes = append(out.Notes, fmt.Sprintf(`there are %d earlier steps: list them with "before": %d`, earlier, out.Steps[0].Number))
	}
	return out, nil
}

const undoHelp = `Take back a sandbox's last step, or return its files to any step that sandbox_log lists, even an undone one. ` +
	`Processes go on running. It restores /workspace, and on most machines the rest of the file system but /tmp and /run. ` +
	`Right after sandbox_rollback it takes that back, and every process ends.`

type undoInput struct {
	named
	To   *uint64 `json:"to,omitempty" max:"9007199254740992" jsonschema:"Return to the files as the step of this number left them"`
	Redo bool    `json:"redo,omitempty" jsonschema:"Reverse the last undo instead"`
	Kill bool    `json:"kill,omitempty" jsonschema:"End the processes that have a file to be restored open for writing. Otherwise they are named, and nothing changes"`
}

type undoOutput struct {
	Step     *uint64  `json:"step,omitempty" jsonschema:"The step that the files are at now. Absent if a rollback was reversed"`
	Restored uint64   `json:"restored" jsonschema:"How many files were written or removed"`
	Notes    []string `json:"notes,omitempty"`
}

func (s *server) undo(ctx context.Context, _ *progress, in undoInput) (out undoOutput, _ error) {
	if in.Redo && in.To != nil {
		return out, errors.New("give to or redo, not both")
	}
	found, err := s.connections.find(ctx, in.Name)
	if err != nil {
		return out, err
	}
	var move sandbox.Move
	if in.Redo {
		move, err = found.Redo(ctx, in.Kill)
	} else {
		move, err = found.Undo(ctx, sandbox.UndoOptions{To: in.To, Kill: in.Kill})
	}
	if err != nil {
		return out, adviseOnSteps(err)
	} else if move.OfRollback {
		return undoOutput{Notes: []string{"the whole file system is as it was on the other side of the last rollback, and every process has ended"}}, nil
	}
	out = undoOutput{Step: &move.To.Number, Restored: move.Restored}
	for _, killed := range move.Killed {
		out.Notes = append(out.Notes, fmt.Sprintf("%s (process %d) was ended", quote.Words(killed.Program), killed.PID))
	}
	for _, path := range move.TooLarge {
		out.Notes = append(out.Notes, quote.Words(path)+" stays as it is: it was too large for the history to keep")
	}
	return out, nil
}

func adviseOnSteps(err error) error {
	if _, isBusy := errors.AsType[*sandbox.BusyError](err); isBusy {
		return fmt.Errorf("%w\nEnd them first, or call again with \"kill\": true", err)
	} else if errors.Is(err, sandbox.ErrNoSteps) {
		return fmt.Errorf("%w: use sandbox_checkpoint and sandbox_rollback, or make a new one", err)
	}
	return err
}

const forkHelp = `Make a second sandbox with the same files, steps and settings, to try something apart from the first. ` +
	`No process is copied. Its one checkpoint is "fork".`

type forkInput struct {
	named
	NewName string `json:"new_name" jsonschema:"The second sandbox's"`
}

func (s *server) fork(ctx context.Context, p *progress, in forkInput) (sandboxInfo, error) {
	original, err := s.connections.find(ctx, in.Name)
	if err != nil {
		return sandboxInfo{}, err
	}
	// The operator may have handed over one that exposes more than an agent may make.
	spec := original.Spec
	if original.MadeBy == madeBy && !slices.Contains(s.sandboxes, original.Name) {
		spec = original.AsMade() // the user's amendments go with it
	}
	if err := cmp.Or(s.fit(spec), s.fitDefaults(spec)); err != nil {
		return sandboxInfo{}, fmt.Errorf("a fork is a new sandbox, and %w", err)
	}
	manager, err := drivers.Open()
	if err != nil {
		return sandboxInfo{}, err
	}
	return s.add(ctx, manager, func() (*sandbox.Sandbox, error) { return original.ForkAs(p.observe(ctx), in.NewName, madeBy) })
}

// beginStep is for a tool that writes files. If no step can be recorded, its result stands, and the next step has its changes.
func beginStep(ctx context.Context, connection *sandbox.Connection, words ...string) (end func()) {
	record := connection.BeginStep(ctx, sandbox.CommandLabel(words...))
	return func() { _ = record() }
}
