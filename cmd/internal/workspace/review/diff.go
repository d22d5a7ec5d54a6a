package review

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/workspace"
)

// A Status is what has become of a file.
type Status string

// The statuses.
const (
	Added    Status = "added"
	Modified Status = "modified"
	Deleted  Status = "deleted"
	Renamed  Status = "renamed"
)

// A File is one that has changed.
type File struct {
	Path string `json:"path"`
	// From is where a renamed one was.
	From   string `json:"from,omitempty"`
	Status Status `json:"status"`
}

func (c change) file() File {
	switch {
	case c.from != "":
		return File{c.path, c.from, Renamed}
	case !c.before.exists():
		return File{c.path, "", Added}
	case !c.after.exists():
		return File{c.path, "", Deleted}
	default:
		return File{c.path, "", Modified}
	}
}

// A FileStat is the size of one file's change.
type FileStat struct {
	File
	// The modes are as Git writes them, and empty where there is no file.
	OldMode string `json:"old_mode,omitempty"`
	NewMode string `json:"new_mode,omitempty"`
	// Added and Removed count lines, of which a Binary file has none.
	Added   int  `json:"added"`
	Removed int  `json:"removed"`
	Binary  bool `json:"binary,omitempty"`
	// Held is why an apply would not write it, if so.
	Held Hold `json:"held,omitempty"`
	// Hunks are there only in the result of [Review.Diff].
	Hunks []Hunk `json:"hunks,omitempty"`
}

// A Stat is how a workspace differs from its base.
type Stat struct {
	// Step is the one that was compared.
	Step    uint64     `json:"step"`
	Files   []FileStat `json:"files"`
	Added   int        `json:"added"`
	Removed int        `json:"removed"`
	Left
}

// Left are the changes that stay behind in the sandbox.
type Left struct {
	// Ignored counts the files that the user's ignore rules match.
	Ignored int `json:"ignored"`
	// TooLarge are files whose content the sandbox's history has not kept.
	TooLarge []string `json:"too_large,omitempty"`
}

// Notes has a sentence for each kind, if there are any.
func (l Left) Notes() (notes []string) {
	if l.Ignored > 0 {
		notes = append(notes, "left out "+Count(l.Ignored, "changed file")+" that your ignore rules match")
	}
	if l.TooLarge != nil {
		notes = append(notes, "left out, as too large for the sandbox's history: "+quote.Words(l.TooLarge[:min(len(l.TooLarge), mostListed)]...))
	}
	return notes
}

// Count words a number of things.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Summary is a line such as "2 files changed, +10 -3".
func (s Stat) Summary() string {
	if len(s.Files) == 0 {
		return "no changes"
	}
	return fmt.Sprintf("%s changed, +%d -%d", Count(len(s.Files), "file"), s.Added, s.Removed)
}

// A Hunk is a run of changes in a text, with the lines around them. Its starts are as a patch has them.
type Hunk struct {
	OldStart int `json:"old_start"`
	OldLines int `json:"old_lines"`
	NewStart int `json:"new_start"`
	NewLines int `json:"new_lines"`
	// Each of the Lines starts with a space, "-" or "+". Only a file's last can lack its newline.
	Lines []string `json:"lines"`
}

const contextLines = 3

func hunksOf(a, b []string, edits []edit) (hunks []Hunk) {
	for len(edits) > 0 {
		count := 1
		for count < len(edits) && edits[count].Start-edits[count-1].End <= 2*contextLines {
			count++
		}
		first, last := edits[0], edits[count-1]
		before, after := min(contextLines, first.Start), min(contextLines, len(a)-last.End)
		h := Hunk{
			OldStart: first.Start - before, OldLines: before + last.End - first.Start + after,
			NewStart: first.ReplStart - before, NewLines: before + last.ReplEnd - first.ReplStart + after,
		}
		add := func(sign string, lines []string) {
			for _, line := range lines {
				h.Lines = append(h.Lines, sign+line)
			}
		}
		at := h.OldStart
		for _, e := range edits[:count] {
			add(" ", a[at:e.Start])
			add("-", a[e.Start:e.End])
			add("+", b[e.ReplStart:e.ReplEnd])
			at = e.End
		}
		add(" ", a[at:at+after])
		h.OldStart, h.NewStart = h.OldStart+min(h.OldLines, 1), h.NewStart+min(h.NewLines, 1)
		hunks, edits = append(hunks, h), edits[count:]
	}
	return hunks
}

func (e entry) gitMode() string {
	switch {
	case e.Kind == symlink:
		return "120000"
	case e.isExecutable():
		return "100755"
	case e.Kind == regular:
		return "100644"
	default:
		return ""
	}
}

// compare returns all of c's FileStat but Held.
func (l *library) compare(ctx context.Context, c change) (FileStat, error) {
	f := FileStat{File: c.file(), OldMode: c.before.gitMode(), NewMode: c.after.gitMode()}
	if c.before.sameContent(c.after) {
		return f, nil
	}
	a, aIsText, err := l.text(ctx, c.before)
	if err != nil {
		return f, err
	}
	b, bIsText, err := l.text(ctx, c.after)
	if f.Binary = !aIsText || !bIsText; err != nil || f.Binary {
		return f, err
	}
	edits := diffLines(a, b)
	for _, e := range edits {
		f.Added, f.Removed = f.Added+e.ReplEnd-e.ReplStart, f.Removed+e.End-e.Start
	}
	f.Hunks = hunksOf(a, b, edits)
	return f, nil
}

// A choice is the changes that a Selection picks, with their renames paired.
type choice struct {
	filter  filter
	changes []change
	left    Left
}

func (v *view) choose(ctx context.Context, s Selection) (chosen choice, err error) {
	if chosen.filter, err = s.filter(v.base.Project); err != nil {
		return chosen, err
	}
	var all []change
	if s.Step == nil {
		all = v.changes()
	} else if all, err = v.ofStep(ctx, *s.Step); err != nil {
		return chosen, err
	}
	for path := range chosen.filter.paths {
		isChanged := slices.ContainsFunc(all, func(c change) bool { return c.path == path || strings.HasPrefix(c.path, path+"/") })
		if path != "." && !isChanged && !v.at(path).exists() && !v.common.find(path).Entry.exists() && s.Step == nil {
			return chosen, fmt.Errorf("the sandbox has nothing at %q, and had nothing there", path)
		}
	}
	ignores, err := workspace.NewIgnores(ctx, v.base.Project, nil)
	if err != nil {
		return chosen, err
	}
	for _, c := range all {
		switch {
		case !chosen.filter.selects(c.path):
		case !chosen.filter.names(c.path) && ignores.Has(c.path, false):
			chosen.left.Ignored++
		case c.before.Kind == unkept || c.after.Kind == unkept:
			chosen.left.TooLarge = append(chosen.left.TooLarge, c.path)
		default:
			chosen.changes = append(chosen.changes, c)
		}
	}
	if s.Reviewed != nil {
		if err := v.checkUnchanged(ctx, *s.Reviewed, chosen); err != nil {
			return chosen, err
		}
	}
	chosen.changes, err = pairRenames(ctx, v.contents, chosen.changes)
	return chosen, err
}

// checkUnchanged also covers a chosen path that is no change now: its diff would be empty, and it could be changed back before an apply.
func (v *view) checkUnchanged(ctx context.Context, since uint64, chosen choice) error {
	then, err := v.asOf(ctx, &since)
	if err != nil {
		return err
	}
	paths := slices.Sorted(maps.Keys(chosen.filter.paths))
	for _, c := range chosen.changes {
		paths = append(paths, c.path)
	}
	for _, path := range paths {
		if !then.at(path).file().same(v.at(path).file()) {
			return fmt.Errorf("%q %w", path, ErrChangedSince)
		}
	}
	return nil
}

// fetchTexts gets in one go what compare would get one by one.
func (l *library) fetchTexts(ctx context.Context, changes []change) error {
	var entries []entry
	for _, c := range changes {
		entries = append(entries, c.before, c.after)
	}
	return l.fetch(ctx, textSized(entries)...)
}

// Stat tells how the workspace differs from what was copied in, leaving out what has been applied since.
func (r *Review) Stat(ctx context.Context, s Selection) (Stat, error) { return r.stat(ctx, s, false) }

// Diff is Stat with each file's Hunks.
func (r *Review) Diff(ctx context.Context, s Selection) (Stat, error) { return r.stat(ctx, s, true) }

func (r *Review) stat(ctx context.Context, s Selection, withHunks bool) (Stat, error) {
	v, err := r.open(ctx)
	if err != nil {
		return Stat{}, err
	}
	defer v.close()
	chosen, err := v.choose(ctx, s)
	if err != nil {
		return Stat{}, err
	} else if err := v.contents.fetchTexts(ctx, chosen.changes); err != nil {
		return Stat{}, err
	}
	g, err := newGuard(ctx, v, filter{}, chosen.changes)
	if err != nil {
		return Stat{}, err
	}
	stat := Stat{Step: v.step.GetNumber(), Files: []FileStat{}, Left: chosen.left}
	if s.Step != nil {
		stat.Step = *s.Step
	}
	for _, c := range chosen.changes {
		f, err := v.contents.compare(ctx, c)
		if err != nil {
			return Stat{}, err
		}
		if f.Held = g.holds(c); !withHunks {
			f.Hunks = nil
		}
		stat.Files, stat.Added, stat.Removed = append(stat.Files, f), stat.Added+f.Added, stat.Removed+f.Removed
	}
	return stat, nil
}
