package review

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	// maxKeptApplies is how many of a project's can be reverted, each for keptDays.
	maxKeptApplies = 20
	keptDays       = 30

	// A journal is renamed from pendingName to writtenName once its writes are made, and then to its ID with doneSuffix.
	pendingName = "pending"
	writtenName = "written"
	doneSuffix  = ".apply"
	lockPause   = 10 * time.Millisecond
)

// A journal has all that it takes to finish, reverse or revert one apply. Its contents are in the pack of its ID.
type journal struct {
	// ID sorts by time.
	ID      string
	Time    time.Time
	Sandbox string
	Folder  sandbox.Folder
	// Writes are in the order of their paths.
	Writes []storedWrite
	// Application is for the base of this word.
	Word        string
	Application application
	// Reverts is the ID of the apply that this one takes back, if any. It then has no Application.
	Reverts string
}

type storedWrite struct {
	Path          string
	Before, After stored
}

// A logbook has the journals of one project, whichever sandboxes they came from. To have it open is to have the project's lock.
type logbook struct {
	project   string
	directory string
	lock      *os.File
	// waited says that another command had the lock.
	waited bool
}

func logbookDirectory(project string) (string, error) {
	state, err := hostpath.State()
	return filepath.Join(state, "applies", sandbox.SafeName(project)), err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// settle finishes or reverses an apply that was killed, and waits for one that is under way.
func settle(ctx context.Context, project string) error {
	directory, err := logbookDirectory(project)
	if err != nil || !exists(filepath.Join(directory, pendingName)) && !exists(filepath.Join(directory, writtenName)) {
		return nil // there has been none
	}
	book, err := openLogbook(ctx, project)
	if err == nil {
		book.close()
	}
	return err
}

// openLogbook first finishes or reverses an apply that was killed.
func openLogbook(ctx context.Context, project string) (_ *logbook, err error) {
	book := &logbook{project: project}
	if book.directory, err = logbookDirectory(project); err != nil {
		return nil, err
	} else if book.lock, err = hostfile.OpenLock(book.path("lock")); err != nil {
		return nil, err
	}
	// A flock that waits could not be cancelled.
	for err = hostfile.ErrLocked; errors.Is(err, hostfile.ErrLocked); {
		if err = hostfile.TryLock(book.lock); errors.Is(err, hostfile.ErrLocked) {
			book.waited = true
			select {
			case <-ctx.Done():
				err = context.Cause(ctx)
			case <-time.After(lockPause):
			}
		}
	}
	if err == nil {
		err = book.recover(ctx)
	}
	if err != nil {
		book.close()
		return nil, err
	}
	return book, nil
}

func (b *logbook) close() { _ = b.lock.Close() } // never written

func (b *logbook) path(name string) string { return filepath.Join(b.directory, name) }

func newJournalID() string { return fmt.Sprintf("%020d", time.Now().UnixNano()) }

// write makes all of the writes or none, and then keeps j.
func (b *logbook) write(ctx context.Context, j journal, from *library, writes []change) error {
	var entries []entry
	for _, w := range writes {
		entries = append(entries, w.before, w.after)
	}
	all, err := storeAll(ctx, b.directory, j.ID, from, entries)
	if err != nil {
		return err
	}
	for i, w := range writes {
		j.Writes = append(j.Writes, storedWrite{w.path, all[2*i], all[2*i+1]})
	}
	sandbox.Step(ctx, "stored")
	if err := sandbox.Folder(b.directory).Write(pendingName, encode(j)); err != nil {
		return err
	}
	sandbox.Step(ctx, "journaled")
	_, err = b.complete(ctx, j)
	return err
}

func (b *logbook) recover(ctx context.Context) error {
	j, err := load[journal](b.path(writtenName))
	if err != nil {
		return err
	} else if j.ID != "" {
		return b.commit(ctx, j)
	}
	if j, err = load[journal](b.path(pendingName)); err != nil || j.ID == "" {
		return err
	}
	what := fmt.Sprintf("An apply from the sandbox %q was interrupted", j.Sandbox)
	if j.Reverts != "" {
		what = fmt.Sprintf("The revert of an apply from the sandbox %q was interrupted", j.Sandbox)
	}
	switch isReversed, err := b.complete(ctx, j); {
	case isReversed:
		sandbox.Warn(ctx, fmt.Sprintf("%s, and could not be finished: %v", what, err))
	case err != nil:
		return fmt.Errorf("%s: %w", strings.ToLower(what[:1])+what[1:], err)
	default:
		sandbox.Warn(ctx, what+", and has now been finished.")
	}
	return nil
}

// writes returns j's, and lets contents read them.
func (b *logbook) writes(j journal, contents *library) (writes []change) {
	for _, w := range j.Writes {
		writes = append(writes, change{path: w.Path, before: contents.addStored(b.directory, w.Before), after: contents.addStored(b.directory, w.After)})
	}
	return writes
}

func reversed(writes []change) (back []change) {
	for _, w := range writes {
		back = append(back, change{path: w.path, before: w.after, after: w.before})
	}
	return back
}

// complete carries out the pending journal from wherever it has got to. If that fails, it reverses it.
// If that fails too, the journal stays for the next command.
func (b *logbook) complete(ctx context.Context, j journal) (isReversed bool, _ error) {
	contents := newLibrary(nil, b.directory)
	defer contents.close()
	p, err := openProject(b.project, contents)
	if err != nil {
		return false, err
	}
	defer p.close()
	writes := b.writes(j, contents)
	for _, w := range writes {
		p.sweep(w.path)
	}
	failure := p.carryOut(ctx, writes, func(_ string, err error) error { return err })
	if failure == nil {
		if err := os.Rename(b.path(pendingName), b.path(writtenName)); err != nil {
			return false, err
		}
		sandbox.Step(ctx, "written")
		return false, b.commit(context.WithoutCancel(ctx), j)
	}
	var spared []string
	err = p.carryOut(context.WithoutCancel(ctx), reversed(writes), func(path string, _ error) error {
		spared = append(spared, path)
		return nil
	})
	if err != nil {
		return false, fmt.Errorf("%w\nWhat was written could not be taken back either, which the next diff or apply tries again: %w", failure, err)
	}
	if err := os.Remove(b.path(pendingName)); err != nil {
		return false, err
	}
	b.prune()
	if spared = slices.Compact(slices.Sorted(slices.Values(spared))); spared != nil {
		return true, fmt.Errorf("%w\nWhat was written has been taken back. What you changed meanwhile is as you left it: %s", failure, quote.Words(spared[:min(len(spared), mostListed)]...))
	}
	return true, fmt.Errorf("%w\nWhat was written has been taken back", failure)
}

// carryOut makes the writes that have not been made yet. It calls changed for a path that is neither as before nor as after,
// and goes on if that returns nil.
func (p *project) carryOut(ctx context.Context, writes []change, changed func(path string, err error) error) error {
	try := func(w change, step func(context.Context, change) error) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		err := step(ctx, w)
		if errors.Is(err, errChanged) || isMissing(err) || errors.Is(err, fs.ErrExist) {
			return changed(w.path, err)
		}
		sandbox.Step(ctx, "passed "+w.path)
		return err
	}
	for _, w := range slices.Backward(writes) {
		if w.clearsFirst() {
			if err := try(w, p.clear); err != nil {
				return err
			}
		}
	}
	for _, w := range writes {
		if w.after.exists() {
			if err := try(w, p.fill); err != nil {
				return err
			}
		}
	}
	return nil
}

// clear leaves a directory that has more in it than was planned.
func (p *project) clear(_ context.Context, w change) error {
	now, err := p.look(w.path, true)
	if err != nil || !now.exists() || now.shows(w.after) {
		return err
	} else if err = p.remove(w.path, w.before); w.before.Kind == directory && !w.after.exists() {
		return nil
	}
	return err
}

func (p *project) fill(ctx context.Context, w change) error {
	if now, err := p.look(w.path, true); err != nil || now.shows(w.after) {
		return err
	} else if w.clearsFirst() {
		w.before = entry{}
	}
	return p.put(ctx, w.path, w.before, w.after)
}

// commit notes a journal whose writes have been made. It can be repeated.
func (b *logbook) commit(ctx context.Context, j journal) (err error) {
	if j.Reverts != "" {
		if err = b.withdraw(ctx, j.Reverts); err == nil {
			err = os.Remove(b.path(writtenName))
		}
	} else if err = setApplication(j.Folder, j.Word, j.ID, &j.Application); err == nil {
		sandbox.Step(ctx, "noted")
		err = os.Rename(b.path(writtenName), b.path(j.ID+doneSuffix))
	}
	if err == nil {
		b.prune()
	}
	return err
}

// done returns the IDs of the applies that can be reverted, the latest first.
func (b *logbook) done() (ids []string) {
	entries, _ := os.ReadDir(b.directory) // its lock has just been opened
	for _, e := range slices.Backward(entries) {
		if id, isDone := strings.CutSuffix(e.Name(), doneSuffix); isDone {
			ids = append(ids, id)
		}
	}
	return ids
}

// prune removes the oldest journals, and the packs that none needs. None is pending. What is left is tried again next time.
func (b *logbook) prune() {
	kept := map[string]bool{"lock": true}
	for i, id := range b.done() {
		kept[id+doneSuffix], kept[id+packSuffix] = i < maxKeptApplies, i < maxKeptApplies
	}
	entries, _ := os.ReadDir(b.directory)
	for _, e := range entries {
		if !kept[e.Name()] {
			_ = os.Remove(b.path(e.Name()))
		}
	}
	projects, _ := os.ReadDir(filepath.Dir(b.directory))
	for _, project := range projects {
		other := &logbook{directory: filepath.Join(filepath.Dir(b.directory), project.Name())}
		for _, id := range other.done() {
			if info, err := os.Stat(other.path(id + doneSuffix)); err == nil && time.Since(info.ModTime()) > keptDays*24*time.Hour {
				_, _ = os.Remove(other.path(id+doneSuffix)), os.Remove(other.path(id+packSuffix))
			}
		}
	}
}
