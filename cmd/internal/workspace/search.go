package workspace

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/nofollow"
	"a13n-sandbox/proto/subpath"
)

// maxDepth bounds the descriptors in use: each level holds one.
const maxDepth = 1024

// A search lists directories, and opens only the files whose names make them candidates.
type search struct {
	*Source
	ctx  context.Context
	area area
	// left is how many more entries may be met. It is negative if there is no limit.
	left int
}

func (s *Source) search(ctx context.Context, o Options) error {
	run := &search{Source: s, ctx: ctx, area: s.top, left: o.MaxEntries - 1}
	if o.Only == nil {
		o.Only = []string{"."}
	}
	var chosen []string
	for _, name := range o.Only {
		path := hostpath.Join(s.top.path, name)
		if info, err := s.top.root.Lstat(name); err == nil && info.IsDir() {
			chosen = append(chosen, path)
			continue
		}
		s.includes.paths[path] = true
		if filepath.Base(path) == ".git" {
			s.noteLinked(hostpath.Dir(path))
		}
	}
	for _, path := range chosen {
		if err := run.start(path); err != nil {
			return err
		}
	}
	var directories []string
	for _, r := range s.linked {
		directories = append(directories, r.common)
	}
	slices.Sort(directories) // a directory before those in it
	for _, directory := range slices.Compact(directories) {
		a, known := s.areaOf(directory)
		if known && (a != s.top || slices.Contains(o.Only, ".")) {
			continue
		} else if !known {
			root, err := os.OpenRoot(directory)
			if err != nil {
				return err
			}
			a = area{root, directory}
			s.outside = append(s.outside, a)
		}
		run.area, run.left = a, -1
		if err := run.start(directory); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) start(path string) error {
	gitDirectory := hostpath.Dir(path)
	for gitDirectory != "" && !isGitDirectory(gitDirectory) {
		gitDirectory = gitDirectory[:max(strings.LastIndexByte(gitDirectory, '/'), 0)]
	}
	top, err := s.area.open(path, readFlags, 0)
	if err != nil {
		return s.failure(path, err)
	}
	defer top.Close()
	return s.directory(nofollow.DirOf(top), ".", path, gitDirectory, 0)
}

// failure is nil for what is gone or closed to the user, of which a sandbox gets nothing either.
func (s *search) failure(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return &fs.PathError{Op: "search", Path: s.top.name(path), Err: err}
}

// directory searches base in parent, which is at path. gitDirectory is the nearest one above it, or "".
func (s *search) directory(parent nofollow.Dir, base, path, gitDirectory string, depth int) error {
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	} else if depth > maxDepth {
		return s.failure(path, errors.New("it is too many directories deep"))
	}
	// Not through the os.Root, whose listings cost a stat for each entry.
	listing, err := parent.List(base)
	if err != nil {
		return s.failure(path, err)
	}
	defer listing.Close()
	entries, _ := listing.ReadDir(s.left + 1)
	if s.left >= 0 {
		if s.left -= len(entries); s.left < 0 {
			return s.failure(path, ErrTooManyEntries)
		}
	}
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == "HEAD" }) && isGitDirectory(path) {
		gitDirectory = path
		s.checkBorrowed(path)
	}
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() {
			s.file(path, name, gitDirectory)
			continue
		}
		switch child := hostpath.Join(path, name); {
		case child == s.top.path: // a worktree inside its bare repository
		case isDependencyFolder(child), s.isIgnored(child, true), gitDirectory == path && slices.Contains([]string{"objects", "refs", "lfs"}, name):
			s.unsearched[child] = true
		default:
			if err := s.directory(nofollow.DirOf(listing), name, child, gitDirectory, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *search) file(directory, base, gitDirectory string) {
	switch {
	case base == ".git" && s.area == s.top:
		s.noteLinked(directory)
	case directory == gitDirectory && strings.HasPrefix(base, "config"), base == ".gitconfig", base == ".gitmodules", base == ".lfsconfig":
		s.scrub(hostpath.Join(directory, base), true)
	case gitDirectory != "" && mayHoldURLs(strings.TrimPrefix(directory+"/"+base, gitDirectory+"/")):
		s.scrub(hostpath.Join(directory, base), false)
	}
	s.judge(directory, base)
}

// mayHoldURLs takes a name in a Git directory. A reflog has the arguments of each git pull.
func mayHoldURLs(name string) bool {
	first, _, _ := strings.Cut(name, "/")
	return slices.Contains([]string{"FETCH_HEAD", "gc.log", "logs", "remotes", "branches"}, first)
}

// noteLinked looks at a .git that is a file or a link.
func (s *Source) noteLinked(tree string) {
	r, ok := repositoryOf(tree)
	if ok && (subpath.Within(s.top.path, r.own) && subpath.Within(s.top.path, r.common) || r.confirms(tree)) {
		s.linked[tree] = r
	} else if ok {
		s.unconfirmed[hostpath.Join(tree, ".git")] = true
	}
}

// checkBorrowed notes a repository that borrows objects, as after git clone --shared. The lender keeps no record of that.
func (s *Source) checkBorrowed(gitDirectory string) {
	file := gitDirectory + "/objects/info/alternates"
	content, _ := readStart(os.OpenFile, file, maxJudgedBytes)
	for _, lender := range dataLines(string(content)) {
		if !subpath.Within(s.top.path, follow(gitDirectory+"/objects", lender)) {
			s.unconfirmed[file] = true
		}
	}
}

// findOtherNames withholds the hard links of what is withheld or rewritten. A copy needs no such search: it knows them by their inodes.
func (s *Source) findOtherNames(ctx context.Context) error {
	if !slices.ContainsFunc(slices.Collect(maps.Values(s.secret)), func(links uint64) bool { return links > 1 }) {
		return nil
	}
	return filepath.WalkDir(s.top.path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			path = filepath.ToSlash(path)
			if stat, err := nofollow.Lstat(path); err == nil && s.isOtherName(path, stat.ID) {
				s.withheld[path] = true
			}
		}
		return context.Cause(ctx)
	})
}
