package history

import (
	"errors"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/subpath"
)

// A Tree is a directory that steps cover, without what is mounted in it.
type Tree struct {
	// Path is where Sessions have it, and Source where the daemon does.
	Path, Source string
	// Image and Upper are set if it is an overlay: its lower layers as one, and its upper layer.
	// What the upper layer lacks is then neither read nor watched.
	Image, Upper string
}

// A place is a name in a directory that is open.
type place struct {
	directory int
	name      string
}

// noDirectory stands for a descriptor where there is none.
const noDirectory = -1

// A tree is a Tree, as it was last seen.
type tree struct {
	path string
	// live is the top directory, held as a name in its parent, since a command may remove or replace it.
	live, image, upper place
	// holder is the directory that represents live's parent. Its one child has the name topName.
	holder *directory
}

const topName = ""

// A node is a name in a tree.
type node struct {
	// entry is nil while the node, and all below it, is as the image has it.
	entry *entry
	// directory is nil unless entry is one.
	directory *directory

	// stamp, unless it is zero, is the file's stamp when entry was read.
	stamp stamp
	inode uint64
	// isLinked says that the file has other names.
	isLinked bool
	// readIn is the number of the last pass that read it.
	readIn uint32
}

func (n *node) isPristine() bool { return n != nil && n.entry == nil }

type directory struct {
	// parent is nil for a tree's holder.
	parent   *directory
	name     string
	children map[string]*node
	// suspects are the names that the next pass looks at, for themselves or for something below them.
	suspects map[string]bool
	// isOverImage says that children may be pristine.
	isOverImage bool
	// watches are the inotify IDs of the live and the upper directory. The watcher's mu guards them.
	watches [2]int
}

func newDirectory(parent *directory, name string) *directory {
	return &directory{parent: parent, name: name, children: map[string]*node{}}
}

// holder returns the holder of d's tree.
func (d *directory) holder() *directory {
	for d.parent != nil {
		d = d.parent
	}
	return d
}

// suspect has the next pass look at name.
func (d *directory) suspect(name string) {
	for ; d != nil; d, name = d.parent, d.name {
		if d.suspects == nil {
			d.suspects = map[string]bool{}
		}
		d.suspects[name] = true
	}
}

// distrust has the next pass read name, whatever its stamp.
func (d *directory) distrust(name string) {
	if n := d.children[name]; n != nil {
		n.stamp = stamp{}
	}
	d.suspect(name)
}

// walk calls visit for each node below d.
func (d *directory) walk(visit func(parent *directory, name string, n *node)) {
	for name, n := range d.children {
		if visit(d, name, n); n.directory != nil {
			n.directory.walk(visit)
		}
	}
}

func openTree(from Tree) (_ *tree, err error) {
	t := &tree{path: from.Path, holder: newDirectory(nil, "")}
	t.live, err = openPlace(from.Source)
	t.image.directory, t.upper.directory = noDirectory, noDirectory
	if err == nil && from.Image != "" {
		t.holder.children[topName], t.holder.isOverImage = new(node), true
		if t.image, err = openPlace(from.Image); err == nil {
			t.upper, err = openPlace(from.Upper)
		}
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

// openPlace opens the parent of at, a path from the daemon's settings. It follows no link, since a command may have planted one.
func openPlace(at string) (place, error) {
	parent, name := path.Split(at)
	if name == "" {
		name = "."
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, parent, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return place{directory: noDirectory}, &os.PathError{Op: "open", Path: parent, Err: err}
	}
	return place{fd, name}, nil
}

func (t *tree) close() {
	for _, p := range []place{t.live, t.image, t.upper} {
		closeDirectory(p.directory)
	}
}

func closeDirectory(fd int) {
	if fd != noDirectory {
		_ = unix.Close(fd)
	}
}

// namesTo returns the names that lead from the holder to a path in t.
func (t *tree) namesTo(at string) []string {
	if at == t.path {
		return []string{topName}
	}
	relative, _ := subpath.Name(t.path, at)
	return strings.Split(topName+"/"+relative, "/")
}

// reach opens the directory that has a path of t, in top, which is t.live or t.image. The caller closes it.
func (t *tree) reach(top place, unsafePath string) (place, error) {
	if unsafePath == t.path {
		fd, err := unix.FcntlInt(uintptr(top.directory), unix.F_DUPFD_CLOEXEC, 0)
		return place{fd, top.name}, err
	}
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	root, err := unix.Openat(top.directory, top.name, flags|unix.O_NOFOLLOW, 0)
	if err != nil {
		return place{}, err
	}
	defer unix.Close(root)
	relative, _ := subpath.Name(t.path, unsafePath)
	fd, err := unix.Openat2(root, path.Dir(relative), &unix.OpenHow{Flags: flags, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV})
	return place{fd, path.Base(relative)}, err
}

// open follows no link. With O_NONBLOCK, a FIFO that has taken a file's place does not hold it up.
func (p place) open(flags int) (int, error) {
	flags |= unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Openat(p.directory, p.name, flags|unix.O_NOATIME, 0o600)
	if errors.Is(err, unix.EPERM) { // O_NOATIME is allowed only to the file's owner
		fd, err = unix.Openat(p.directory, p.name, flags, 0o600)
	}
	return fd, err
}

// status returns the statx of p, or of p.directory itself if p.name is empty.
func (p place) status() (status unix.Statx_t, err error) {
	err = unix.Statx(p.directory, p.name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS, &status)
	return status, err
}

// pathOf names a descriptor for a call that takes only paths.
func pathOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func isCleanPath(at string) bool { return path.IsAbs(at) && path.Clean(at) == at }
