package appserver

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"a13n-sandbox/cmd/internal/workspace/review"
)

// An exactPath comes back from the page as it went. JSON has only UTF-8, so any other is followed by a NUL and its bytes in hex.
type exactPath string

func (p exactPath) MarshalText() ([]byte, error) {
	if utf8.ValidString(string(p)) {
		return []byte(p), nil
	}
	return fmt.Appendf(nil, "%s\x00%x", strings.ToValidUTF8(string(p), string(utf8.RuneError)), string(p)), nil
}

func (p *exactPath) UnmarshalText(text []byte) (err error) {
	if _, digits, found := strings.Cut(string(text), "\x00"); found {
		text, err = hex.DecodeString(digits)
	}
	*p = exactPath(text)
	return err
}

// A change is one file's.
type change struct {
	Path exactPath `json:"path"`
	// From is where a renamed one was.
	From    exactPath     `json:"from,omitempty"`
	Status  review.Status `json:"status"`
	Added   int           `json:"added,omitzero"`
	Removed int           `json:"removed,omitzero"`
	Binary  bool          `json:"binary,omitzero"`
	// Mode is set if it has changed, and for a new link.
	Mode string `json:"mode,omitempty"`
	// Held says why an apply leaves it, unless it is named.
	Held string `json:"held,omitempty"`
}

type changeList struct {
	// Step is the one that was compared.
	Step    uint64   `json:"step"`
	Files   []change `json:"files"`
	Summary string   `json:"summary"`
	Notes   []string `json:"notes"`
}

func changeListOf(stat review.Stat) changeList {
	const plainMode = "100644"
	return changeList{stat.Step, each(stat.Files, func(f review.FileStat) change {
		c := change{Path: exactPath(f.Path), From: exactPath(f.From), Status: f.Status, Added: f.Added, Removed: f.Removed, Binary: f.Binary, Held: f.Held.Describe()}
		if f.NewMode != f.OldMode && (f.OldMode != "" || f.NewMode != plainMode) {
			c.Mode = f.NewMode
		}
		return c
	}), stat.Summary(), stat.Notes()}
}

type changesParams struct {
	target
	// Step is nil for all that has not been applied.
	Step *uint64 `json:"step"`
}

func (in inside) review() *review.Review { return review.Of(in.box, in.Session) }

func (*server) changes(ctx context.Context, in inside, p changesParams) (changeList, error) {
	stat, err := in.review().Stat(ctx, review.Selection{Step: p.Step})
	return changeListOf(stat), err
}

func plainPaths(paths []exactPath) []string {
	return each(paths, func(p exactPath) string { return string(p) })
}

type diffParams struct {
	changesParams
	window
	// Paths has the file's, and then where it was if it is renamed.
	Paths []exactPath `json:"paths"`
	// Reviewed is the Step of the changeList that has the file, unless that is of one step.
	Reviewed *uint64 `json:"reviewed"`
	Look     string  `json:"look"`
}

func (s *server) diff(ctx context.Context, in inside, p diffParams) (part[row], error) {
	if len(p.Paths) == 0 {
		return part[row]{}, errors.New("a diff is of one file: name it")
	}
	return s.listings.window(p.Look, p.window, func() ([]row, error) {
		stat, err := in.review().Diff(ctx, review.Selection{Paths: plainPaths(p.Paths), Step: p.Step, Reviewed: p.Reviewed})
		if i := slices.IndexFunc(stat.Files, func(f review.FileStat) bool { return f.Path == string(p.Paths[0]) }); i >= 0 {
			return rowsOfHunks(stat.Files[i].Hunks), nil
		}
		return nil, err
	})
}

type applyParams struct {
	target
	Paths []exactPath `json:"paths"`
	// Accepted are those of them that the user takes although they are held back.
	Accepted []exactPath `json:"accepted"`
	// Reviewed is the Step of the changeList from which they were chosen.
	Reviewed uint64 `json:"reviewed"`
	Markers  bool   `json:"markers"`
}

// A remark says why a file was not written as it is.
type remark struct {
	Path string `json:"path"`
	Why  string `json:"why"`
	// Marked says that it was written with both versions.
	Marked bool `json:"marked,omitzero"`
}

type applied struct {
	// Refused says that nothing was written, for the sake of the Conflicts.
	Refused   bool     `json:"refused"`
	Written   int      `json:"written"`
	Conflicts []remark `json:"conflicts"`
	Held      []remark `json:"held"`
	Notes     []string `json:"notes"`
}

func (*server) apply(ctx context.Context, in inside, p applyParams) (applied, error) {
	if len(p.Paths) == 0 {
		return applied{}, errors.New("choose the files to apply")
	}
	chosen := review.Selection{Paths: plainPaths(p.Paths), Accepted: plainPaths(p.Accepted), Reviewed: &p.Reviewed}
	result, err := in.review().Apply(ctx, review.ApplyOptions{Selection: chosen, Markers: p.Markers})
	_, isRefused := errors.AsType[*review.ConflictError](err)
	if err != nil && !isRefused {
		return applied{}, err
	}
	return applied{
		Refused: isRefused, Written: len(result.Files), Notes: result.Notes(),
		Conflicts: each(result.Conflicts, func(c review.Conflict) remark { return remark{c.Path, c.Reason.Describe(), c.Marked} }),
		Held:      each(result.Held, func(h review.Held) remark { return remark{Path: h.Path, Why: h.Hold.Describe()} }),
	}, nil
}

// revert takes back the last apply, and returns how many files that has changed.
func (*server) revert(ctx context.Context, in inside, _ target) (int, error) {
	reverted, err := in.review().Revert(ctx)
	return len(reverted.Files), err
}
