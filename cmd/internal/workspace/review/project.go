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
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/stagefile"
)

// umask is learnt by setting it. Whatever is made in that moment is private.
var umask = sync.OnceValue(func() uint32 {
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return uint32(mask)
})

// A project is the user's folder. Each name in it is reached by descriptor, and no link is followed.
type project struct {
	path     string
	top      *os.File
	contents *library
	// found and listings remember what find has seen.
	found    map[string]entry
	listings map[string]map[string]bool
	sweeper  stagefile.Sweeper
}

func openProject(path string, contents *library) (*project, error) {
	top, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, fmt.Errorf("the project is not where it was copied from: %w", err)
	}
	return &project{path: path, top: top, contents: contents, found: map[string]entry{}, listings: map[string]map[string]bool{}}, nil
}

func (p *project) close() { _ = p.top.Close() } // only read

// isMissing also holds for a path that a file or a link is in the way of.
func isMissing(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func openAt(dir int, base string, flags int, mode uint32) (int, error) {
	for {
		// O_NONBLOCK: a FIFO with no writer would park this thread.
		fd, err := unix.Openat(dir, base, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, mode)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// at calls use with the directory that name is in.
func (p *project) at(op, name string, use func(dir int, base string) error) (err error) {
	dir, ahead := int(p.top.Fd()), strings.Split(name, "/")
	for ; len(ahead) > 1 && err == nil; ahead = ahead[1:] {
		if dir, err = openAt(dir, ahead[0], unix.O_RDONLY|unix.O_DIRECTORY, 0); err == nil {
			defer unix.Close(dir)
		}
	}
	if err == nil {
		err = use(dir, ahead[0])
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: fmt.Sprintf("%.1024q", filepath.Join(p.path, name)), Err: err}
	}
	return nil
}

func (p *project) open(name string, flags int) (file *os.File, err error) {
	err = p.at("read", name, func(dir int, base string) error {
		fd, err := openAt(dir, base, unix.O_RDONLY|flags, 0)
		if err == nil {
			file = os.NewFile(uintptr(fd), filepath.Join(p.path, name))
		}
		return err
	})
	return file, err
}

// look returns what is at name now. A file has a size and a sum only if it is to be read.
func (p *project) look(name string, read bool) (e entry, _ error) {
	err := p.at("read", name, func(dir int, base string) (err error) {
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
	p.contents.add(e, source{filepath.Join(p.path, name), func() (io.ReadCloser, error) { return p.open(name, 0) }})
}

func entryAt(dir int, base string, read bool) (entry, error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(dir, base, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return entry{}, err
	}
	e := entry{Kind: regular, Mode: uint32(stat.Mode) & 0o777} //nolint:unconvert // narrower on macOS
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		e.Kind = directory
		return e, nil
	case unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(dir, base, target)
		return entry{Kind: symlink, Target: string(target[:max(n, 0)])}, err
	case unix.S_IFREG:
	default:
		return entry{Kind: special}, nil
	}
	if !read {
		return e, nil
	}
	fd, err := openAt(dir, base, unix.O_RDONLY, 0)
	if err != nil {
		return entry{}, err
	}
	file, hash := os.NewFile(uintptr(fd), base), sha256.New()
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
	file, err := p.open(name, unix.O_DIRECTORY)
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

func expect(dir int, base string, expected entry) error {
	now, err := entryAt(dir, base, true)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return err
	} else if !now.same(expected) {
		return errChanged
	}
	return nil
}

// remove takes away what is at name, if that is as expected. A directory must be empty.
func (p *project) remove(name string, expected entry) error {
	return p.at("remove", name, func(dir int, base string) error {
		if err := expect(dir, base, expected); err != nil {
			return err
		} else if expected.Kind == directory {
			return unix.Unlinkat(dir, base, unix.AT_REMOVEDIR)
		}
		return unix.Unlinkat(dir, base, 0)
	})
}

// sweep removes what a killed put has left beside name.
func (p *project) sweep(name string) {
	_ = p.at("sweep", name, func(dir int, _ string) error { // a directory that is gone has nothing
		p.sweeper.Sweep(dir)
		return nil
	})
}

// put makes e appear at name in one step, if what is there is as expected.
func (p *project) put(ctx context.Context, name string, expected, e entry) error {
	return p.at("write", name, func(dir int, base string) error {
		if e.Kind == directory {
			return unix.Mkdirat(dir, base, e.Mode|0o700)
		}
		draft, release := stagefile.Reserve(dir)
		defer release()
		err := p.draft(ctx, dir, draft, e, expected.exists())
		if err == nil {
			err = expect(dir, base, expected)
		}
		if err == nil {
			err = unix.Renameat(dir, draft, dir, base)
		}
		if err != nil {
			_ = unix.Unlinkat(dir, draft, 0) // the next sweep tries again
		}
		return err
	})
}

// draft makes a file durable if it replaces one, so that a crash of the machine leaves either.
func (p *project) draft(ctx context.Context, dir int, base string, e entry, durable bool) error {
	if e.Kind == symlink {
		return unix.Symlinkat(e.Target, dir, base)
	}
	fd, err := openAt(dir, base, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), base)
	if err = errors.Join(p.contents.copyTo(ctx, file, e), file.Chmod(fs.FileMode(e.Mode))); err == nil && durable {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
