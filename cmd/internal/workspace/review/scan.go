package review

import (
	"context"
	"io/fs"
	"os"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/nofollow"
)

// clockSlack covers file systems whose times are coarse.
const clockSlack = 2 * time.Second

// findings are how the project differs from the base.
type findings struct {
	changes []change
	// modified has the time of each changed file.
	modified map[string]int64
	leftOut  workspace.Report
}

// A scanner reads only the files whose size or times say that they may have changed.
type scanner struct {
	findings
	view    *view
	source  *workspace.Source
	project *project
	// since is the earliest time that a change after the base can have.
	since time.Time
	seen  map[string]bool
	// moved is the directory being walked that was renamed after since, with a slash, or "". Its files show nothing of that.
	moved string
}

// scan takes from the project what a copy with these options would.
func (v *view) scan(ctx context.Context, p *project, o workspace.Options) (findings, error) {
	root, err := os.OpenRoot(p.path)
	if err != nil {
		return findings{}, err
	}
	defer root.Close()
	o.LeaveGit = true
	source, err := workspace.Open(ctx, root, o)
	if err != nil {
		return findings{}, err
	}
	defer source.Close()
	s := &scanner{findings: findings{modified: map[string]int64{}}, view: v, source: source, project: p, since: v.base.Read.Add(-clockSlack), seen: map[string]bool{}}
	if err := source.Walk(ctx, ".", ".", s.visit); err != nil {
		return findings{}, err
	}
	for _, path := range v.common.paths("") {
		if s.seen[path] || !v.common.find(path).Entry.isFile() {
			continue
		}
		// A file that is only left out this time has not been deleted.
		s.seen[path] = true
		var here entry
		has, err := p.has(path)
		if has {
			here, err = p.look(path, false)
		}
		if err != nil {
			return findings{}, err
		} else if !here.isFile() {
			s.changes = append(s.changes, change{path: path, before: v.inBase(path)})
		}
	}
	sortChanges(s.changes)
	s.leftOut = source.Report()
	return s.findings, nil
}

func (s *scanner) visit(e workspace.Entry) (err error) {
	if isInDotGit(e.Name) {
		return nil
	}
	if !strings.HasPrefix(e.Name, s.moved) {
		s.moved = ""
	}
	modified, touched := e.Modified, e.Changed
	if e.IsDir() && s.moved == "" && touched.After(s.since) && !touched.Equal(modified) {
		s.moved = e.Name + "/"
	}
	if !e.IsRegular() && !e.IsLink() {
		return nil
	}
	s.seen[e.Name] = true
	was := s.view.common.find(e.Name)
	if e.IsRegular() && was.Entry.Kind == regular && was.Entry.Size == e.Size &&
		was.Modified == modified.UnixNano() && touched.Before(s.since) && s.moved == "" {
		return nil
	}
	var now entry
	if s.source.Restore(e); e.Target != "" {
		now = entry{Kind: symlink, Target: e.Target}
	} else if e.Content != nil {
		now = s.view.contents.addBytes(e.Content)
		now.Mode = e.Mode & 0o777
	} else if now, err = entryAt(e.Dir, e.Base, true); err != nil {
		return &fs.PathError{Op: "read", Path: e.Path, Err: err}
	}
	if e.InferMode(); !nofollow.HasModes {
		now = now.withExecutable(e.Mode&0o100 != 0).as(was.Entry)
	}
	if now.isFile() && !now.same(was.Entry.file()) {
		s.project.offer(e.Name, now)
		s.changes, s.modified[e.Name] = append(s.changes, change{path: e.Name, before: s.view.inBase(e.Name), after: now}), modified.UnixNano()
	}
	return nil
}
