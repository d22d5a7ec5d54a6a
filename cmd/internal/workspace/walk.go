package workspace

import (
	"context"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/archive/tartree"
	"a13n-sandbox/proto/nofollow"
)

// An Entry is a part of a copy. It is valid only during its visit.
type Entry struct {
	*tartree.Entry
	// Path is where it lies on this machine.
	Path string
	// Content, unless it is nil, is what the copy holds in place of the file's own. Stat has its size.
	Content []byte
}

// A walk makes one copy.
type walk struct {
	*Source
	ctx context.Context
	// top is the path of what is copied.
	top   string
	visit func(Entry) error
}

// Walk visits what a copy of name has, each directory before what is in it. The copy is called as.
// No directory in name may be a link. Report tells afterwards what was left out.
func (s *Source) Walk(ctx context.Context, name, as string, visit func(Entry) error) error {
	w := &walk{Source: s, ctx: ctx, top: hostpath.Join(s.top.path, name), visit: visit}
	return w.enter(w.top, as, w.take)
}

// Report names what the walks so far have left out.
func (s *Source) Report() Report {
	return Report{s.relative(s.met.withheld), s.relative(s.met.rewritten), s.relative(s.met.unconfirmed), s.relative(s.met.ignored), s.relative(s.met.hidden)}
}

// enter calls use with the entry at path, under the name as.
func (w *walk) enter(path, as string, use func(Entry) error) error {
	a, _ := w.areaOf(path)
	name := a.name(path)
	parent, err := a.root.OpenFile(hostpath.Dir(name), readFlags, 0)
	if err != nil {
		return err
	}
	defer parent.Close()
	e := &tartree.Entry{Dir: nofollow.DirOf(parent), Base: filepath.Base(name), Name: as}
	if e.Stat, err = e.Dir.Lstat(e.Base); err != nil {
		return &fs.PathError{Op: "read", Path: name, Err: err}
	}
	return use(Entry{Entry: e, Path: path})
}

func (e Entry) each(visit func(Entry) error) error {
	return e.Each(func(child *tartree.Entry) error {
		return visit(Entry{Entry: child, Path: hostpath.Join(e.Path, child.Base)})
	})
}

// holding returns e as a regular file with this content.
func (e Entry) holding(content []byte) Entry {
	changed := *e.Entry
	if !e.IsRegular() {
		changed.Mode = syscall.S_IFREG | 0o644
	}
	changed.Size = int64(len(content))
	return Entry{&changed, e.Path, content}
}

// take visits e and all that is in it.
func (w *walk) take(e Entry) error {
	if w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	if w.leaveGit && e.Base == ".git" {
		return nil
	}
	if w.isHidden(e.Path) {
		w.met.hidden[e.Path] = true
		return nil
	}
	if w.isIgnored(e.Path, e.IsDir()) {
		w.met.ignored[e.Path] = true
		return nil
	}
	if e.IsDir() {
		if err := w.visit(e); err != nil {
			return err
		}
		return e.each(w.take)
	}
	directory, base := hostpath.Dir(e.Path), filepath.Base(e.Path)
	if r, ok := w.linked[directory]; ok && base == ".git" {
		return w.takeLinked(e, directory, r)
	}
	if base == "config" && strings.Contains(e.Path, "/.git/") && isGitDirectory(directory) && w.wasSearched(directory) {
		return w.takeConfig(e, func(config gitConfig) gitConfig { return w.withUsersSettings(config, directory) })
	}
	if e, ok := w.screen(e); ok {
		return w.visit(e)
	}
	return nil
}

// screen returns a file as a sandbox may have it, if it may.
func (w *walk) screen(e Entry) (_ Entry, ok bool) {
	if w.isWithheld(e.Path, e.ID) {
		w.met.withheld[e.Path] = true
		return e, false
	}
	if w.unconfirmed[e.Path] {
		w.met.unconfirmed[e.Path] = true
	}
	if content := w.rewritten[e.Path]; content != nil {
		w.met.rewritten[e.Path] = true
		return e.holding(content), true
	}
	return e, true
}

// isWithheld judges the file again, since it may have been made after the search.
func (s *Source) isWithheld(path string, file nofollow.ID) bool {
	if directory, base := hostpath.Dir(path), filepath.Base(path); rulesFor(directory, base) != nil && s.wasSearched(directory) {
		s.judge(directory, base)
	}
	return s.withheld[path] || s.isOtherName(path, file)
}

func (s *Source) wasSearched(directory string) bool {
	for !hostpath.IsRoot(directory) && !s.unsearched[directory] {
		directory = hostpath.Dir(directory)
	}
	return hostpath.IsRoot(directory)
}
