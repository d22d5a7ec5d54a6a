package overlay

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/archive/tartree"
	"a13n-sandbox/proto/subpath"
)

// Import applies the changes in r as a command would, through the mounted
// overlays, so that a later Export has them too. It writes nowhere else. After an
// error the overlays hold some of the changes.
func Import(ctx context.Context, r io.Reader, layers []Layer) error {
	im := importer{ctx: ctx, layers: slices.Clone(layers), targets: map[string]*tartree.Target{}, written: map[string]bool{}}
	// Innermost first: an overlay may lie in another.
	slices.SortFunc(im.layers, func(a, b Layer) int { return len(b.Path) - len(a.Path) })
	err := tartree.Read(ctx, r, im.put)
	for _, target := range im.targets {
		err = errors.Join(err, target.Close())
	}
	return err
}

type importer struct {
	ctx     context.Context
	layers  []Layer
	targets map[string]*tartree.Target // by Layer.Path
	// written has the names that the archive has made: true for one with entries below it.
	written map[string]bool
}

func (im *importer) put(header *tar.Header, content io.Reader) error {
	name := header.Name
	i := slices.IndexFunc(im.layers, func(l Layer) bool { return subpath.Within(l.name(), name) })
	if i < 0 {
		leadsToLayer := func(l Layer) bool { return subpath.Within(name, l.name()) }
		if header.Typeflag == tar.TypeDir && slices.ContainsFunc(im.layers, leadsToLayer) {
			return nil
		}
		return errors.New("it lies outside every overlay")
	}
	layer := im.layers[i]
	target, err := im.target(layer)
	if err != nil {
		return err
	}
	header.Name, _ = subpath.Name(layer.name(), name)

	hidden, isMarker := strings.CutPrefix(path.Base(header.Name), whiteoutPrefix)
	if isMarker && header.PAXRecords[literalRecord] == "" {
		_, made := im.written[path.Join(path.Dir(name), hidden)]
		switch opaque := path.Base(name) == opaqueMarker; {
		case hidden == "" || hidden == "." || hidden == "..":
			return errors.New("the marker names no entry")
		case opaque && im.written[path.Dir(name)], !opaque && made:
			return errors.New("the marker comes after entries that it would hide")
		case opaque:
			return im.renew(target, path.Dir(header.Name))
		default:
			return im.delete(target, path.Dir(header.Name), hidden)
		}
	}

	if header.Typeflag == tar.TypeLink {
		source, ok := subpath.Name(layer.name(), header.Linkname)
		if !ok {
			return fmt.Errorf("it is a link to %q, outside its overlay", header.Linkname)
		}
		header.Linkname = source
	}
	im.record(name)
	return im.write(target, header, content)
}

func (im *importer) record(name string) {
	if !im.written[name] {
		im.written[name] = false
	}
	for name != "." && !im.written[path.Dir(name)] {
		name = path.Dir(name)
		im.written[name] = true
	}
}

func (im *importer) target(layer Layer) (*tartree.Target, error) {
	if target, ok := im.targets[layer.Path]; ok {
		return target, nil
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, layer.Path, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, fmt.Errorf("cannot open the overlay at %q: %w", layer.Path, err)
	}
	if !isOverlayOf(fd, int(layer.Upper.Fd())) {
		unix.Close(fd)
		return nil, fmt.Errorf("the overlay at %q is covered by another mount", layer.Path)
	}
	target, err := tartree.NewMountTarget(fd)
	if err == nil {
		im.targets[layer.Path] = target
	}
	return target, err
}

// isOverlayOf reports whether top is the overlay whose upper directory is upper.
// The file system's type is not enough: in a container, a bind mount of a real directory is an overlay too.
func isOverlayOf(top, upper int) bool {
	var (
		filesystem    unix.Statfs_t
		shown, stored unix.Statx_t
	)
	const times = unix.STATX_BTIME | unix.STATX_CTIME
	if unix.Fstatfs(top, &filesystem) != nil || filesystem.Type != unix.OVERLAYFS_SUPER_MAGIC ||
		unix.Statx(top, "", unix.AT_EMPTY_PATH, times, &shown) != nil ||
		unix.Statx(upper, "", unix.AT_EMPTY_PATH, times, &stored) != nil {
		return false
	}
	// An overlay has inode numbers of its own, but passes times through.
	if stored.Mask&unix.STATX_BTIME == 0 {
		return shown.Ctime == stored.Ctime
	}
	return shown.Btime == stored.Btime
}

// write puts an entry in the place of whatever has its name.
func (im *importer) write(target *tartree.Target, header *tar.Header, content io.Reader) error {
	dir, err := enter(target, path.Dir(header.Name))
	if err != nil {
		return err
	}
	var old unix.Stat_t
	if base := path.Base(header.Name); base != "." && unix.Fstatat(dir, base, &old, unix.AT_SYMLINK_NOFOLLOW) == nil {
		switch kind := old.Mode & unix.S_IFMT; {
		case (kind == unix.S_IFDIR) != (header.Typeflag == tar.TypeDir):
			if err := remove(im.ctx, dir, base); err != nil {
				return err
			}
		case kind == unix.S_IFREG && header.Typeflag == tar.TypeReg && (!may(dir, unix.W_OK) || isPinned(dir, &old)):
			return overwrite(dir, base, header, content)
		}
	}
	return target.Put(header, content)
}

// isPinned reports whether dir's sticky bit keeps the account from replacing file.
func isPinned(dir int, file *unix.Stat_t) bool {
	var stat unix.Stat_t
	uid := uint32(os.Geteuid())
	return file.Uid != uid && unix.Fstat(dir, &stat) == nil && stat.Mode&unix.S_ISVTX != 0 && stat.Uid != uid
}

// overwrite is for a file that the account may write but not replace.
func overwrite(dir int, base string, header *tar.Header, content io.Reader) error {
	fd, err := openWithin(dir, base, unix.O_WRONLY|unix.O_TRUNC|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "the file")
	if _, err = io.Copy(file, content); err == nil {
		err = errors.Join(file.Chmod(os.FileMode(header.Mode).Perm()), os.Chtimes(pathOf(fd), header.ModTime, header.ModTime))
	}
	if errors.Is(err, unix.EPERM) { // only its owner may set those
		err = nil
	}
	return errors.Join(err, file.Close())
}

func (im *importer) delete(target *tartree.Target, directory, base string) error {
	dir, err := enter(target, directory)
	if err != nil {
		return err
	}
	return remove(im.ctx, dir, base)
}

// renew empties a directory. Where it can, it removes the directory and makes it
// again, since only then does the overlay mark it as opaque.
func (im *importer) renew(target *tartree.Target, name string) error {
	dir, err := enter(target, name)
	if err != nil {
		return err
	}
	// Mounts in the directory stay: they belong to the Session's view, not to what the archive hides.
	switch err := empty(im.ctx, dir); {
	case errors.Is(err, errMounted):
		return nil
	case err != nil || name == ".":
		return err
	}
	parent, err := enter(target, path.Dir(name))
	if err != nil {
		return err
	}
	base := path.Base(name)
	var stat unix.Stat_t
	if err := unix.Fstatat(parent, base, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	if unix.Unlinkat(parent, base, unix.AT_REMOVEDIR) != nil {
		return nil // it is empty all the same
	}
	return target.Put(&tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: int64(stat.Mode), ModTime: time.Unix(stat.Mtim.Unix())}, nil)
}

// enter returns the descriptor of [tartree.Target.Enter].
func enter(target *tartree.Target, name string) (int, error) {
	dir, err := target.Enter(name)
	return dir.FD(), err
}
