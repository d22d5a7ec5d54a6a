package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/hostfs"
	"a13n-sandbox/cmd/internal/copying"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/workspace/review"
)

const applyTool = "sandbox_apply"

const (
	maxPatchBytes  = 64 << 10
	maxListedFiles = 500
)

func (s *server) review(ctx context.Context, name string) (*review.Review, error) {
	session, err := s.connections.session(ctx, name)
	if err != nil {
		return nil, err
	}
	manager, err := drivers.Open()
	if err != nil {
		return nil, err
	}
	return review.In(name, manager, session), nil
}

// noteCopy does nothing after a copy out.
func (s *server) noteCopy(ctx context.Context, name string, from *hostfs.Folder, report copying.Report) error {
	if report.From == "" {
		return nil
	}
	r, err := s.review(ctx, name)
	if err != nil {
		return err
	}
	return r.NoteCopy(ctx, from.Path, report)
}

func adviseOnReview(err error) error {
	if errors.Is(err, review.ErrNoBase) {
		return fmt.Errorf("%w: first copy a directory in to /workspace, with sandbox_copy", err)
	} else if _, ok := errors.AsType[*review.ConflictError](err); ok {
		return fmt.Errorf("%w\nThe host has changed them too. Apply other paths; or copy those files in again, and redo your changes to them", err)
	}
	return err
}

// listed cuts files to those that a result has room for, and notes that.
func listed[T review.File | review.FileStat | review.Held](files []T, notes *[]string) []T {
	if len(files) > maxListedFiles {
		*notes = append(*notes, fmt.Sprintf("only %d of %d files are listed", maxListedFiles, len(files)))
	}
	return files[:min(len(files), maxListedFiles)]
}

const diffHelp = `Show how a sandbox's /workspace differs from the host's directory that was copied in to it, as a patch. ` +
	`It does not use the sandbox's Git. What the host's ignore rules match is left out, and so is what has been applied.`

type diffInput struct {
	named
	Paths []string `json:"paths,omitempty" jsonschema:"Only these files and directories, relative to /workspace"`
	Step  *uint64  `json:"step,omitempty" max:"9007199254740992" jsonschema:"Only what the step of this number changed"`
	Stat  bool     `json:"stat,omitempty" jsonschema:"Only list the files"`
}

type diffOutput struct {
	Summary string            `json:"summary"`
	Files   []review.FileStat `json:"files"`
	Patch   string            `json:"patch,omitempty"`
	Notes   []string          `json:"notes,omitempty" jsonschema:"What is not shown, and why"`
}

func (o diffOutput) read() (string, bool) {
	var text strings.Builder
	for _, f := range o.Files {
		if fmt.Fprintf(&text, "%s %s +%d -%d", f.Status, quote.Words(f.Path), f.Added, f.Removed); f.Held != "" {
			text.WriteString(" (only the user can apply it: " + f.Held.Describe() + ")")
		}
		text.WriteString("\n")
	}
	return withNotes(text.String()+o.Summary+"\n"+o.Patch, o.Notes...), false
}

var errPatchIsFull = errors.New("the patch is cut short: ask for fewer paths")

func (s *server) diff(ctx context.Context, _ *progress, in diffInput) (diffOutput, error) {
	r, err := s.review(ctx, in.Name)
	if err != nil {
		return diffOutput{}, err
	}
	selection := review.Selection{Paths: in.Paths, Step: in.Step}
	stat, err := r.Stat(ctx, selection)
	if err != nil {
		return diffOutput{}, adviseOnReview(err)
	}
	out := diffOutput{Summary: stat.Summary(), Notes: stat.Notes()}
	if out.Files = listed(stat.Files, &out.Notes); in.Stat {
		return out, nil
	}
	var patch strings.Builder
	_, err = r.Patch(ctx, selection, review.PatchOptions{Line: func(_ review.Role, line string) error {
		if patch.Len()+len(line) >= maxPatchBytes {
			return errPatchIsFull
		}
		patch.WriteString(line + "\n")
		return nil
	}})
	if out.Patch = strings.ToValidUTF8(patch.String(), "\uFFFD"); errors.Is(err, errPatchIsFull) {
		out.Notes, err = append(out.Notes, err.Error()), nil
	}
	return out, err
}

const applyHelp = `Merge what sandbox_diff shows into the host's directory, deletions included, with whatever has changed there since. ` +
	`On a conflict nothing is written. Files that tools run unasked, such as .mcp.json, and links that leave the directory are held back.`

type applyInput struct {
	named
	Paths []string `json:"paths,omitempty" jsonschema:"Only these files and directories, relative to /workspace"`
}

type applyOutput struct {
	HostPath string        `json:"host_path"`
	Files    []review.File `json:"files" jsonschema:"Those that were written or removed"`
	Held     []review.Held `json:"held,omitempty" jsonschema:"Those that only the user can apply, with a13n-sandbox apply"`
	Notes    []string      `json:"notes,omitempty"`
}

func (s *server) apply(ctx context.Context, _ *progress, in applyInput) (applyOutput, error) {
	r, err := s.review(ctx, in.Name)
	if err != nil {
		return applyOutput{}, err
	}
	// An apply and a copy out that are harmless each could together make a Git directory.
	release, err := s.delivering.take(ctx, "")
	if err != nil {
		return applyOutput{}, err
	}
	defer release()
	applied, err := r.Apply(ctx, review.ApplyOptions{
		Selection: review.Selection{Paths: in.Paths}, MaxBytes: int64(s.maxCopyBytes),
		Permit: func(project string) error {
			place, err := s.folders.Locate(project)
			if err == nil {
				_, err = place.Destination(true)
			}
			return err
		},
	})
	if err != nil {
		return applyOutput{}, adviseOnReview(err)
	}
	out := applyOutput{HostPath: applied.Project, Notes: applied.Notes()}
	out.Files = listed(applied.Files, &out.Notes)
	out.Held = listed(applied.Held, &out.Notes)
	return out, nil
}
