package copying

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"a13n-sandbox/cmd/internal/autorun"
	"a13n-sandbox/cmd/internal/hostnames"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/nofollow"
	"a13n-sandbox/proto/subpath"
)

// A ConflictError refuses a copy that would replace the user's own work.
type ConflictError struct{ Paths []string }

func (e *ConflictError) Error() string {
	return "nothing was written, since the copy would replace changes that were made here: " + List(e.Paths)
}

// A judge decides which of a Delivery's entries are written. It only reads.
type judge struct {
	*Delivery
	earlier *history
	guard   *autorun.Guard
	// directories tells of each path that was asked about whether it is one here, with no link on the way.
	directories map[string]bool
	git         gitDirectories
	// unwanted are new Git directories that are held back.
	unwanted []string

	report    Report
	conflicts []string
}

func (d *Delivery) judge(ctx context.Context, earlier *history) (Report, error) {
	j := &judge{Delivery: d, earlier: earlier, guard: autorun.NewGuard(d.Base), directories: map[string]bool{}}
	if j.git = findGitDirectories(d.parcels); j.git.turned != nil {
		return Report{}, fmt.Errorf("nothing was written, since the copy would turn %q into a Git directory: copy that to a new place", j.git.turned[0])
	}
	if !d.Force {
		for _, p := range d.parcels {
			j.teachGuard(p)
		}
		if err := j.guardCredentials(ctx); err != nil {
			return Report{}, err
		}
	}
	for _, p := range d.parcels {
		for _, e := range p.entries {
			if err := j.decide(p, e); err != nil {
				return Report{}, err
			}
		}
	}
	if err := j.checkNames(); err != nil {
		return Report{}, err
	} else if j.conflicts != nil {
		return Report{}, &ConflictError{j.conflicts}
	}
	for _, list := range []*[]string{&j.report.HeldBack, &j.report.Untouched, &j.report.Stripped} {
		*list = slices.Compact(slices.Sorted(slices.Values(*list)))
	}
	return j.report, nil
}

// checkNames lets Force replace what is here under another spelling of a name, but never one entry another.
func (j *judge) checkNames() error {
	wanted := map[string][]string{}
	for _, p := range j.parcels {
		for _, e := range p.entries {
			if e.wanted {
				wanted[p.Directory] = append(wanted[p.Directory], e.name)
			}
		}
	}
	for directory, names := range wanted {
		refusals, err := hostnames.Check(directory, names, func(string) bool { return j.Force })
		if err != nil {
			return err
		} else if len(refusals) > 0 {
			first := refusals[slices.Min(slices.Collect(maps.Keys(refusals)))]
			first.Name = hostpath.Join(directory, first.Name)
			return refuseName(first)
		}
	}
	return nil
}

func refuseName(refusal *hostnames.Refusal) error {
	return fmt.Errorf("nothing was written, since %w", refusal)
}

func (j *judge) teachGuard(p *parcel) {
	project := j.Project
	for above := p.path(); project == "" && !hostpath.IsRoot(above); above = hostpath.Dir(above) {
		if _, err := os.Lstat(hostpath.Join(above, ".git")); err == nil {
			project = above
		}
	}
	if project != "" {
		j.guard.Survey(project)
	}
	j.guard.Look(p.Directory)
	for _, e := range p.entries {
		if parent := hostpath.Dir(e.path); j.isDirectory(parent) {
			j.guard.Look(parent)
		}
	}
}

// guardCredentials holds back a new .git beside the user's credentials. Its index could list them, and what Git tracks is copied in.
func (j *judge) guardCredentials(ctx context.Context) error {
	for _, tree := range j.git.newTrees() {
		if !j.isDirectory(tree) {
			continue
		}
		project, err := workspace.Survey(ctx, tree, workspace.Options{})
		if err != nil {
			return err
		}
		if len(project.Credentials) > 0 {
			j.unwanted = append(j.unwanted, hostpath.Join(tree, ".git"))
		}
	}
	j.report.HeldBack = slices.Clone(j.unwanted)
	return nil
}

func (j *judge) decide(p *parcel, e *entry) error {
	if slices.ContainsFunc(j.unwanted, func(directory string) bool { return subpath.Within(directory, e.path) }) {
		return nil
	}
	guarded := e.path
	switch repository, isNew := j.git.around(e.path); {
	case repository != "" && !isNew:
		j.report.Untouched = append(j.report.Untouched, repository)
		return nil
	case repository != "":
		keep, stripped, err := j.git.clean(p.spool, e, repository)
		if j.report.Stripped = append(j.report.Stripped, stripped...); err != nil || !keep {
			return err
		}
		guarded = j.git.outside(repository)
	case autorun.Fold(filepath.Base(e.path)) == ".git" && e.kind != tar.TypeDir:
		if !j.git.cleanPointer(p.spool, e) {
			j.report.Stripped = append(j.report.Stripped, e.path)
			return nil
		}
		guarded = hostpath.Dir(e.path)
	}

	here, err := j.lstat(e.path)
	if err != nil {
		return err
	}
	var sum digest
	if here != nil && !here.IsDir() {
		if sum, err = digestOf(e.path, here); err != nil {
			return err
		}
	}
	e.isHere = here != nil && here.IsDir() == (e.kind == tar.TypeDir) && sum == e.sum
	if covered, found := j.guard.Covers(guarded, guarded == e.path && e.kind == tar.TypeSymlink); found && !j.Force {
		if !e.isHere {
			j.report.HeldBack = append(j.report.HeldBack, covered)
		}
		return nil
	}
	e.wanted, e.isFresh = true, e.kind == tar.TypeDir && (here == nil || e.isHere && isEmpty(e.path))
	switch {
	case here == nil:
	case here.IsDir() && e.kind == tar.TypeDir:
		e.mode = int64(here.Mode & (0o777 | syscall.S_ISVTX)) // a sandbox must not open it to others
	case here.IsDir():
		return fmt.Errorf("cannot replace the directory %q with a file", e.path)
	case e.kind == tar.TypeDir:
		return fmt.Errorf("cannot replace %q with a directory", e.path)
	case !e.isHere && !j.Force && j.isUsersWork(e, here, sum):
		j.conflicts = append(j.conflicts, e.path)
	}
	return nil
}

func (j *judge) isUsersWork(e *entry, here *nofollow.Stat, sum digest) bool {
	if !j.earlier.knows(e.path) {
		return here.Modified.After(e.modified)
	}
	return sum == digest{} || sum != j.earlier.In[e.path] && sum != j.earlier.Out[e.path]
}

func (j *judge) isDirectory(path string) bool {
	is, known := j.directories[path]
	if !known && hostpath.IsRoot(path) {
		return true
	} else if !known {
		info, _ := j.lstat(path) // the judging of an entry meets the error again
		is = info != nil && info.IsDir()
		j.directories[path] = is
	}
	return is
}

// lstat follows no link on the way. It returns nil for what is not there.
func (j *judge) lstat(path string) (*nofollow.Stat, error) {
	if !j.isDirectory(hostpath.Dir(path)) {
		return nil, nil
	}
	stat, err := nofollow.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	return &stat, nil
}

// digestOf is zero for what is neither a link nor a file that can be read.
func digestOf(path string, stat *nofollow.Stat) (digest, error) {
	if stat.IsLink() {
		target, err := nofollow.Current.Readlink(path)
		return linkDigest(target), err
	} else if !stat.IsRegular() {
		return digest{}, nil
	}
	file, err := nofollow.Current.Open(path, os.O_RDONLY, 0)
	if errors.Is(err, fs.ErrPermission) {
		return digest{}, nil
	} else if err != nil {
		return digest{}, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return digest(hash.Sum(nil)), err
}
