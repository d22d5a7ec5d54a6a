// Package workspace decides what is taken from a project, whether it is copied into a sandbox
// or shown there in place. Credentials stay out, and Git works as it does outside.
//
// Nothing in a project is trusted: no link is followed out of it, and no program that it names is run.
package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/nofollow"
	"a13n-sandbox/proto/subpath"
)

// Options say what to take.
type Options struct {
	// Include has the values of --include: paths and patterns of credentials and ignored files to take all the same.
	Include []string
	// LeaveIgnored leaves out of a copy what [Ignores] has.
	LeaveIgnored bool
	// LeaveGit leaves each .git out of a copy, and does not report it.
	LeaveGit bool
	// Hide leaves out of a copy each entry whose path ends in one of these, in any case. One that starts with / is from the top.
	Hide []string
	// Only has what the user chose, if that is not the whole project. Nothing else is searched, and so nothing
	// else may be walked. A file that is chosen by itself is taken.
	Only []string
	// MaxEntries, unless it is zero, ends a search that meets more entries with ErrTooManyEntries.
	MaxEntries int
}

// ErrTooManyEntries is the cause in an *fs.PathError, when a project is past Options.MaxEntries.
var ErrTooManyEntries = errors.New("too many entries")

// A Source is a project that has been searched for credentials. Every path in it is absolute, without links.
type Source struct {
	top area
	// outside has the Git directories that do not lie in top. Close closes their roots.
	outside  []area
	includes includes
	tracker  tracker
	// ignores is nil if ignored files are taken.
	ignores  *Ignores
	leaveGit bool
	hide     []string

	withheld map[string]bool
	// rewritten has the content to give in place of a file's own.
	rewritten map[string][]byte
	// scrubbed has the files of Git's that were read, since they can include each other.
	scrubbed map[string]bool
	// secret has each file that is withheld or rewritten, with its number of hard links.
	secret map[nofollow.ID]uint64
	// unsearched has the folders of dependencies, and those that are ignored.
	unsearched map[string]bool
	// linked has the repository of each working tree whose .git is no directory, if it may be shown.
	linked map[string]repository
	// unconfirmed has each file that points Git to a folder that may not be shown.
	unconfirmed map[string]bool
	// met has the members of those sets that Walk has come to.
	met struct{ withheld, rewritten, unconfirmed, ignored, hidden map[string]bool }
}

// An area is a directory that is read without leaving it.
type area struct {
	root *os.Root
	path string
}

// open takes an absolute path in a.
func (a area) open(path string, flag int, perm os.FileMode) (*os.File, error) {
	return a.root.OpenFile(a.name(path), flag, perm)
}

func (a area) name(path string) string {
	name, _ := subpath.Name(a.path, path)
	return name
}

// Open searches the project in root, which must stay open until Close.
func Open(ctx context.Context, root *os.Root, o Options) (_ *Source, err error) {
	path, err := hostpath.Real(root.Name())
	if err == nil && !filepath.IsAbs(path) {
		var current string
		current, err = os.Getwd()
		path = hostpath.Join(realPath(current), path)
	}
	if err != nil {
		return nil, err
	}
	opened, err := root.Stat(".")
	if err != nil {
		return nil, fmt.Errorf("%q: %w", path, errors.Unwrap(err))
	}
	if named, err := os.Stat(path); err != nil || !os.SameFile(opened, named) {
		return nil, fmt.Errorf("%q was moved while it was read", path)
	}
	s := &Source{
		top: area{root, path}, tracker: tracker{}, withheld: map[string]bool{}, rewritten: map[string][]byte{}, secret: map[nofollow.ID]uint64{},
		scrubbed: map[string]bool{}, unsearched: map[string]bool{}, linked: map[string]repository{}, unconfirmed: map[string]bool{},
	}
	s.met.withheld, s.met.rewritten, s.met.unconfirmed = map[string]bool{}, map[string]bool{}, map[string]bool{}
	s.met.ignored, s.leaveGit = map[string]bool{}, o.LeaveGit
	s.met.hidden, s.hide = map[string]bool{}, o.Hide
	if s.includes, err = newIncludes(path, o.Include); err == nil && o.LeaveIgnored {
		s.ignores, err = NewIgnores(ctx, path, o.Include)
	}
	if err != nil {
		return nil, err
	}
	if err := s.search(ctx, o); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Path returns where the project lies.
func (s *Source) Path() string { return s.top.path }

// Close releases what Open opened.
func (s *Source) Close() {
	for _, a := range s.outside {
		_ = a.root.Close() // only read
	}
}

func (s *Source) isIgnored(path string, isDirectory bool) bool {
	return s.ignores != nil && s.ignores.hasPath(path, isDirectory)
}

func (s *Source) isHidden(path string) bool {
	below, inTop := strings.CutPrefix(path, s.top.path)
	return inTop && slices.ContainsFunc(s.hide, func(name string) bool {
		if strings.HasPrefix(name, "/") {
			return below == name
		}
		start := len(below) - len(name)
		return start > 0 && below[start-1] == '/' && strings.EqualFold(below[start:], name) && !strings.Contains(below, "/.git/")
	})
}

// areaOf prefers the project to a Git directory that holds it.
func (s *Source) areaOf(path string) (area, bool) {
	for _, a := range append([]area{s.top}, s.outside...) {
		if subpath.Within(a.path, path) {
			return a, true
		}
	}
	return area{}, false
}
