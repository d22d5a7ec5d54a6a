package review

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
)

// ErrNothingToRevert is in the error for a project that has no apply left to take back.
var ErrNothingToRevert = errors.New("there is no apply to take back")

// Reverted tells what a revert did.
type Reverted struct {
	// Sandbox is where the apply came from, and Time when it was made.
	Sandbox string    `json:"sandbox"`
	Time    time.Time `json:"time"`
	Files   []File    `json:"files"`
}

// Revert takes back the last apply from this sandbox. What the user has changed since stays, or else is a [*ConflictError].
func (r *Review) Revert(ctx context.Context) (result Reverted, _ error) {
	err := r.change(ctx, func(_ *view, _ *project, book *logbook) (err error) {
		result, err = book.revert(ctx, r.folder)
		return err
	})
	return result, err
}

// RevertLast is [Review.Revert] for the last apply to the nearest project around directory, whichever sandbox it came from.
// That sandbox need not exist any more. The directory is absolute, without links.
func RevertLast(ctx context.Context, directory string) (Reverted, error) {
	for _, project := range slices.Backward(append(parentsOf(directory), directory)) {
		path, err := logbookDirectory(project)
		if err != nil {
			return Reverted{}, err
		} else if _, err := os.Stat(path); err != nil {
			continue
		}
		book, err := openLogbook(ctx, project)
		if err != nil {
			return Reverted{}, err
		}
		defer book.close()
		return book.revert(ctx, "")
	}
	return Reverted{}, fmt.Errorf("%w in %q", ErrNothingToRevert, directory)
}

// revert takes the folder of the sandbox that the apply came from, or "" for any.
func (b *logbook) revert(ctx context.Context, folder sandbox.Folder) (Reverted, error) {
	for _, id := range b.done() {
		j, err := load[journal](b.path(id + doneSuffix))
		if err != nil {
			return Reverted{}, err
		} else if folder == "" || j.Folder == folder {
			files, err := b.takeBack(ctx, j)
			return Reverted{j.Sandbox, j.Time, files}, err
		}
	}
	return Reverted{}, fmt.Errorf("%w in %q", ErrNothingToRevert, b.project)
}

// takeBack merges the reverse of j into the project as it is now.
func (b *logbook) takeBack(ctx context.Context, j journal) ([]File, error) {
	contents := newLibrary(nil, b.directory)
	defer contents.close()
	p, err := openProject(b.project, contents)
	if err != nil {
		return nil, err
	}
	defer p.close()
	var changes []change
	earlier := map[string]entry{}
	for _, w := range reversed(b.writes(j, contents)) {
		earlier[w.path] = w.after
		if w.before, w.after = w.before.file(), w.after.file(); !w.before.same(w.after) {
			changes = append(changes, w)
		}
	}
	if changes, err = pairRenames(ctx, contents, changes); err != nil {
		return nil, err
	}
	m := &merger{target: projectTarget{project: p}, contents: contents, inSource: func(path string) entry {
		if e, wasWritten := earlier[path]; wasWritten {
			return e
		}
		return entry{Kind: directory, Mode: 0o777 &^ umask()}
	}}
	planned, err := m.merge(ctx, changes)
	if err != nil {
		return nil, err
	} else if conflicts := planned.conflicts(); conflicts != nil {
		return nil, &ConflictError{conflicts}
	}
	for i, w := range planned.writes {
		if was := earlier[w.path]; was.same(w.after) {
			planned.writes[i].after.Mode = was.Mode
		}
	}
	err = b.write(ctx, journal{ID: newJournalID(), Time: time.Now(), Sandbox: j.Sandbox, Reverts: j.ID}, contents, planned.writes)
	return planned.files(), err
}

// withdraw forgets an apply that has been taken back, so that its changes are the sandbox's again. It can be repeated.
func (b *logbook) withdraw(ctx context.Context, id string) error {
	j, err := load[journal](b.path(id + doneSuffix))
	if err != nil || j.ID == "" {
		return err
	}
	for _, word := range baseWords(j.Folder) {
		if err := b.correct(ctx, j, word); err != nil {
			return err
		}
	}
	if err := setApplication(j.Folder, j.Word, j.ID, nil); err != nil {
		return err
	}
	sandbox.Step(ctx, "withdrawn")
	return os.Remove(b.path(id + doneSuffix))
}

// correct takes what j wrote out of a base that was read from the project afterwards.
func (b *logbook) correct(ctx context.Context, j journal, word string) error {
	later, err := loadBase(j.Folder, word)
	if err != nil || later.Project != b.project || later.Read.Before(j.Time) {
		return err
	}
	applications, err := loadApplications(j.Folder, word)
	if err != nil {
		return err
	}
	has := map[string]stored{}
	maps.Copy(has, later.Overlay)
	for _, a := range applications {
		if a.OfBase && a.ID != j.ID {
			maps.Copy(has, a.Entries)
		}
	}
	contents := newLibrary(nil, b.directory)
	defer contents.close()
	var changes []change
	for _, w := range b.writes(j, contents) {
		switch s, isIn := has[w.path]; {
		case isIn && s.Entry.same(w.after.file()):
			changes = append(changes, change{path: w.path, after: w.before.file()})
		case isIn && s.Entry.Kind == regular && w.before.Kind == regular && w.after.Kind == regular: // the user has edited it since
			reverted, fate, err := (&merger{contents: contents}).mergeFile(ctx, w.after, contents.addStored(string(j.Folder), s), w.before)
			if err != nil {
				return err
			} else if fate == merged {
				changes = append(changes, change{path: w.path, after: reverted})
			}
		}
	}
	if changes == nil {
		return nil
	}
	entries, err := storeTree(ctx, string(j.Folder), newID(), contents, changes)
	if err != nil {
		return err
	}
	return setApplication(j.Folder, word, j.ID, &application{ID: j.ID, OfBase: true, Entries: entries})
}
