package workspace

import (
	"context"
	"maps"
	"os"
	"slices"

	"a13n-sandbox/cmd/internal/hostpath"
)

// A Project is what it takes to show a directory in place.
type Project struct {
	Folder
	// GitDirectories lie outside Folder, and are to be shown at their own paths: those of a linked worktree or a submodule.
	// None lies in another. That of a bare repository may hold Folder.
	GitDirectories []Folder
	// Report is for the user.
	Report Report
}

// A Folder is a directory to show, and what must not be seen in it. Names are relative to Path, and no directory in one is a link.
type Folder struct {
	// Path is absolute, without links.
	Path string
	// Credentials must not be readable. None is a directory, but one may be a link.
	Credentials []string
	// Rewritten are regular files to show with other content.
	Rewritten []File
}

// A File is one of Git's, without the credentials that were in it.
type File struct {
	Name    string
	Content []byte
}

// Survey searches the project in directory. It writes nothing, and starts no process.
func Survey(ctx context.Context, directory string, o Options) (*Project, error) {
	root, err := os.OpenRoot(directory)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	s, err := Open(ctx, root, o)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if err := s.findOtherNames(ctx); err != nil {
		return nil, err
	}
	p := &Project{Folder: s.folder(s.top)}
	for _, a := range s.outside {
		p.GitDirectories = append(p.GitDirectories, s.folder(a))
	}
	p.Report = Report{Credentials: s.relative(s.withheld), Unconfirmed: s.relative(s.unconfirmed)}
	scrubbed := map[string]bool{}
	for path := range s.rewritten {
		scrubbed[path] = !s.withheld[path]
	}
	p.Report.Rewritten = s.relative(scrubbed)
	return p, nil
}

func (s *Source) folder(a area) Folder {
	f := Folder{Path: a.path}
	for _, path := range slices.Sorted(maps.Keys(s.withheld)) {
		if holder, _ := s.areaOf(path); holder == a {
			f.Credentials = append(f.Credentials, a.name(path))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(s.rewritten)) {
		if holder, _ := s.areaOf(path); holder == a && !s.withheld[path] {
			f.Rewritten = append(f.Rewritten, File{a.name(path), s.rewritten[path]})
		}
	}
	return f
}

// relative returns the members of paths as seen from the project, in order.
func (s *Source) relative(paths map[string]bool) (names []string) {
	for path, member := range paths {
		if name, err := hostpath.Rel(s.top.path, path); member && err == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
