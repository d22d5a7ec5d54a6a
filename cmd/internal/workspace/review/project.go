package review

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/nofollow"
	"a13n-sandbox/proto/stagefile"
)

var umask = sync.OnceValue(hostfile.Umask)

// A project is the user's folder. Each name in it is reached by descriptor, and no link is followed.
type project struct {
	path     string
	top      nofollow.Dir
	contents *library
	// found and listings remember what find has seen.
	found    map[string]entry
	listings map[string]map[string]bool
	sweeper  stagefile.Sweeper
}

func openProject(path string, contents *library) (*project, error) {
	top, err := nofollow.Current.Enter(path)
	if err != nil {
		return nil, fmt.Errorf("the project is not where it was copied from: %w", &fs.PathError{Op: "open", Path: path, Err: err})
	}
	return &project{path: path, top: top, contents: contents, found: map[string]entry{}, listings: map[string]map[string]bool{}}, nil
}

func (p *project) close() { p.top.Close() }

// isMissing also holds for a path that a file or a link is in the way of.
func isMissing(err error) bool {
	return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
}

// at calls use with the directory that name is in.
func (p *project) at(op, name string, use func(dir nofollow.Dir, base string) error) (err error) {
	dir, ahead := p.top, strings.Split(name, "/")
	for ; len(ahead) > 1 && err == nil; ahead = ahead[1:] {
		if dir, err = dir.Enter(ahead[0]); err == nil {
			defer dir.Close()
		}
	}
	if err == nil {
		err = use(dir, ahead[0])
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: fmt.Sprintf("%.1024q", path.Join(p.path, name)), Err: err}
	}
	return nil
}

func (p *project) open(name string) (file *os.File, err error) {
	err = p.at("read", name, func(dir nofollow.Dir, base string) (err error) {
		file, err = dir.Open(base, os.O_RDONLY, 0)
		return err
	})
	return file, err
}

// look returns what is at name now. A file has a size and a sum only if it is to be read.
func (p *project) look(name string, read bool) (e entry, _ error) {
	err := p.at("read", name, func(dir nofollow.Dir, base string) (err error) {
		e, err = entryAt(dir, base, read)
		return err
	})
	if isMissing(err) {
		return entry{}, nil
	} else if err == nil && read {
		p.offer(name, e)
	}
	return e, err
}

// offer lets the library read e from the file at name.
func (p *project) offer(name string, e entry) {
	p.contents.add(e, source{hostpath.Join(p.path, name), func() (io.ReadCloser, error) { return p.open(name) }})
}

func entryAt(dir nofollow.Dir, base string, read bool) (entry, error) {
	stat, err := dir.Lstat(base)
	e := entry{Kind: regular, Mode: stat.Mode & 0o777}
	switch {
	case err != nil:
		return entry{}, err
	case stat.IsDir():
		e.Kind = directory
		return e, nil
	case stat.IsLink():
		target, err := dir.Readlink(base)
		return entry{Kind: symlink, Target: target}, err
	case !stat.IsRegular():
		return entry{Kind: special}, nil
	case !read:
		return e, nil
	}
	file, err := dir.Open(base, os.O_RDONLY, 0)
	if err != nil {
		return entry{}, err
	}
	hash := sha256.New()
	defer file.Close()
	e.Size, err = io.Copy(hash, file)
	e.Sum = digest(hash.Sum(nil))
	return e, err
}

// list returns the names in a directory.
func (p *project) list(name string) (map[string]bool, error) {
	if names, has := p.listings[name]; has {
		return names, nil
	}
	var file *os.File
	err := p.at("read", name, func(dir nofollow.Dir, base string) (err error) {
		file, err = dir.List(base)
		return err
	})
	if err != nil {
		return nil, err
	}
	defer file.Close()
	listed, err := file.Readdirnames(0)
	names := make(map[string]bool, len(listed))
	for _, base := range listed {
		names[base] = true
	}
	p.listings[name] = names
	return names, err
}

// has goes by listings. Where case does not count, a file that is renamed to its own name in capitals must not seem to be there already.
func (p *project) has(name string) (bool, error) {
	for _, part := range append(parentsOf(name), name) {
		if names, err := p.list(path.Dir(part)); isMissing(err) {
			return false, nil
		} else if err != nil || !names[path.Base(part)] {
			return false, err
		}
	}
	return true, nil
}

// find is look for a plan: it gives the same answer each time.
func (p *project) find(name string) (e entry, _ error) {
	if e, has := p.found[name]; has {
		return e, nil
	}
	has, err := p.has(name)
	if has {
		e, err = p.look(name, true)
	}
	if err == nil {
		p.found[name] = e
	}
	return e, err
}

func (p *project) within(name string) (map[string]entry, error) {
	inside := map[string]entry{}
	for ahead := []string{name}; len(ahead) > 0; ahead = ahead[1:] {
		names, err := p.list(ahead[0])
		if err != nil {
			return nil, err
		}
		for base := range names {
			child := ahead[0] + "/" + base
			if inside[child], err = p.find(child); err != nil {
				return nil, err
			} else if inside[child].Kind == directory {
				ahead = append(ahead, child)
			}
		}
	}
	return inside, nil
}

// errChanged refuses a write over something else than was planned.
var errChanged = errors.New("it was changed meanwhile")

func expect(dir nofollow.Dir, base string, expected entry) error {
	now, err := entryAt(dir, base, true)
	if err != nil && !errors.Is(err, syscall.ENOENT) {
		return err
	} else if !now.shows(expected) {
		return errChanged
	}
	return nil
}

// remove takes away what is at name, if that is as expected. A directory must be empty.
func (p *project) remove(name string, expected entry) error {
	return p.at("remove", name, func(dir nofollow.Dir, base string) error {
		if err := expect(dir, base, expected); err != nil {
			return err
		} else if expected.Kind == directory {
			return dir.RemoveDir(base)
		}
		return dir.Remove(base)
	})
}

// sweep removes what a killed put has left beside name.
func (p *project) sweep(name string) {
	_ = p.at("sweep", name, func(dir nofollow.Dir, _ string) error { // a directory that is gone has nothing
		p.sweeper.Sweep(dir.FD())
		return nil
	})
}

// put makes e appear at name in one step, if what is there is as expected.
func (p *project) put(ctx context.Context, name string, expected, e entry) error {
	return p.at("write", name, func(dir nofollow.Dir, base string) error {
		if e.Kind == directory {
			return dir.Mkdir(base, e.Mode|0o700)
		}
		draft, release := stagefile.Reserve(dir.FD())
		defer release()
		err := p.draft(ctx, dir, draft, e, expected.exists())
		if err == nil {
			err = expect(dir, base, expected)
		}
		if err == nil {
			err = dir.Rename(draft, base)
		}
		if err != nil {
			_ = dir.Remove(draft) // the next sweep tries again
		}
		return err
	})
}

// draft makes a file durable if it replaces one, so that a crash of the machine leaves either.
func (p *project) draft(ctx context.Context, dir nofollow.Dir, base string, e entry, durable bool) error {
	if e.Kind == symlink {
		return dir.Symlink(e.Target, base)
	}
	file, err := dir.Open(base, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(p.contents.copyTo(ctx, file, e), file.Chmod(fs.FileMode(e.Mode))); err == nil && durable {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
