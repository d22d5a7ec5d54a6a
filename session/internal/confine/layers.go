package confine

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/internal/shortage"
)

// A read-only mount stops nobody from connecting to a socket or writing to a FIFO.
// An overlay does: it has inodes of its own, and the kernel finds a listener or a pipe by inode.

// ErrSocket refuses a read-only mount of a socket or FIFO.
var ErrSocket = errors.New("it is a socket or FIFO, which cannot be read-only: mount it writable to use it")

// socketless are file systems that cannot hold a socket or FIFO. Some cannot be an overlay's layer either.
var socketless = []int64{unix.MSDOS_SUPER_MAGIC, unix.EXFAT_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC}

// isLayered reports whether m's source is shown through overlays, and not by a copy of its mounts.
func isLayered(m *linkpb.Mount) bool {
	return m.GetKind() == linkpb.Mount_OVERLAY || m.GetIsolated() || len(m.GetMasks()) > 0
}

// A place is a file or directory of the machine's, and where the view shows it.
type place struct {
	fd             int
	source, target string
	isolated       bool
	// masks are at or below target.
	masks []*eipv1.Mask
	// regrouped are names that FindOtherGroups found.
	regrouped [][]byte
}

func placeOf(m *linkpb.Mount, from source) place {
	return place{fd: from.fd, source: from.path, target: m.GetTarget(), isolated: m.GetIsolated(), masks: m.GetMasks(), regrouped: m.GetRegrouped()}
}

// below returns the place of a name in p. It is yet to be opened.
func (p place) below(name string) place {
	inner := place{fd: -1, source: path.Join(p.source, name), target: path.Join(p.target, name), isolated: p.isolated}
	for _, mask := range p.masks {
		if subpath.Within(inner.target, mask.GetPath()) {
			inner.masks = append(inner.masks, mask)
		}
	}
	return inner
}

// open follows no link, also not at the end of name.
func (p place) open(name string) (int, error) {
	return openPath(p.fd, name, unix.O_NOFOLLOW, unix.RESOLVE_BENEATH|unix.RESOLVE_NO_SYMLINKS)
}

// nameIn returns inner, which lies below directory, as seen from there.
func nameIn(directory, inner string) string {
	name, _ := subpath.Name(directory, inner)
	return name
}

// show mounts p read-only, with all that is mounted below it.
func (b *builder) show(p place) error {
	var stat unix.Stat_t
	if err := unix.Fstat(p.fd, &stat); err != nil {
		return err
	}
	switch kind := stat.Mode & unix.S_IFMT; {
	case p.isolated && (kind == unix.S_IFSOCK || kind == unix.S_IFIFO):
		return ErrSocket
	case kind != unix.S_IFDIR, !p.isolated && len(p.masks) == 0:
		return b.bind(p)
	}
	var filesystem unix.Statfs_t
	if err := unix.Fstatfs(p.fd, &filesystem); err != nil {
		return err
	}
	if len(p.masks) == 0 && slices.Contains(socketless, filesystem.Type) {
		if err := b.bind(p); err != nil {
			return err
		}
		return b.showMountsBelow(p)
	}
	if len(topmostBelow(b.locked, p.source)) > 0 {
		return b.rebuild(p)
	}

	// An overlay without a writable layer needs two lower layers, so the staged layer is made even if it is empty.
	staged, err := b.stageLayer(p)
	if err != nil {
		return err
	}
	// These two flags have the same values for statfs and for fsmount.
	attributes := unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NODEV | int(filesystem.Flags&(unix.ST_NOSUID|unix.ST_NOEXEC))
	mount, err := b.keep(newFilesystem("overlay", attributes, "lowerdir", pathOf(staged)+":"+pathOf(p.fd), "userxattr", ""))
	switch {
	case errors.Is(err, unix.EINVAL) && len(topmostBelow(b.mountPoints, p.source)) > 0:
		return b.rebuild(p) // mounts are locked for root too, in a container that has a user namespace
	case errors.Is(err, unix.EINVAL):
		return fmt.Errorf("the file system of %s cannot be an overlay's layer, which keeps its sockets and masked files from the Session: %w", p.source, err)
	case err != nil:
		return err
	}
	if err := b.mountAt(p.target, mount); err != nil {
		return err
	}
	return b.showMountsBelow(p)
}

func (b *builder) bind(p place) error {
	tree, err := b.keep(cloneTree(p.fd, true))
	if err != nil {
		return err
	}
	return b.mountAt(p.target, tree)
}

// overlay gives p a writable layer. What is mounted below it stays read-only.
func (b *builder) overlay(p place, owned bool) error {
	var stat unix.Stat_t
	if err := unix.Fstat(p.fd, &stat); err != nil {
		return err
	}
	upper, work := b.stagedName(), b.stagedName()
	if err := errors.Join(unix.Mkdirat(b.writable, upper, stat.Mode&0o7777), unix.Mkdirat(b.writable, work, 0o700)); err != nil {
		return err
	}
	// Owning a directory that all may read gains the account only the right to write in the layer.
	const readByAll = 0o555
	if owned && b.account != nil && stat.Mode&readByAll == readByAll {
		stat.Uid, stat.Gid = b.account.GetUid(), b.account.GetGid()
	}
	// The overlay's top shows the upper directory's owner, which in a user namespace can only be ours.
	if err := unix.Fchownat(b.writable, upper, int(stat.Uid), int(stat.Gid), 0); err != nil && !errors.Is(err, unix.EINVAL) {
		return err
	}
	changes, err := unix.Openat(b.writable, upper, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	b.layers = append(b.layers, Layer{Path: p.target, Upper: os.NewFile(uintptr(changes), "upper layer")})

	lower := pathOf(p.fd)
	if len(p.masks)+len(p.regrouped) > 0 {
		staged, err := b.stageLayer(p)
		if err != nil {
			return err
		}
		lower = pathOf(staged) + ":" + lower
	}
	// userxattr keeps the layer's markers readable without privileges.
	mount, err := b.keep(newFilesystem("overlay", unix.MOUNT_ATTR_NODEV,
		"lowerdir", lower, "upperdir", pathOf(changes), "workdir", pathOf(b.writable)+"/"+work, "userxattr", ""))
	if locked := topmostBelow(b.locked, p.source); errors.Is(err, unix.EINVAL) && len(locked) > 0 {
		return fmt.Errorf("without root, a directory cannot have an overlay while something is mounted in it, as %s is: %w", locked[0], err)
	} else if err != nil {
		return err
	}
	if err := b.mountAt(p.target, mount); err != nil {
		return err
	}
	return b.showMountsBelow(p)
}

func (b *builder) showMountsBelow(p place) error {
	for _, point := range topmostBelow(b.mountPoints, p.source) {
		name := nameIn(p.source, point)
		target := path.Join(p.target, name)
		if b.willCover(target) || slices.ContainsFunc(p.masks, func(mask *eipv1.Mask) bool { return subpath.Within(mask.GetPath(), target) }) {
			continue
		}
		if err := b.showInner(p, name); err != nil {
			return err
		}
	}
	return nil
}

// showInner shows a name in p. If that is a mount that cannot be shown, it is made
// unreadable instead: it was not asked for, so it should not keep the Session from starting.
func (b *builder) showInner(p place, name string) (err error) {
	defer b.closeFrom(len(b.open))
	inner := p.below(name)
	if inner.fd, err = b.keep(p.open(name)); isAbsent(err) {
		return nil // removed, or covered by another mount
	} else if err == nil {
		err = b.show(inner)
	}
	if err == nil || shortage.Is(err) || errors.Is(err, unix.ENODEV) || !slices.Contains(b.mountPoints, inner.source) {
		return err
	}
	return b.makeUnreadable(inner.target)
}

// willCover reports whether a later mount takes target out of sight.
func (b *builder) willCover(target string) bool {
	return slices.ContainsFunc(b.ahead, func(m *linkpb.Mount) bool {
		return replaces(m) && !m.GetOptional() && subpath.Within(m.GetTarget(), target)
	})
}

// replaces reports whether m takes the place of what was at its target.
func replaces(m *linkpb.Mount) bool {
	return !slices.Contains([]linkpb.Mount_Kind{linkpb.Mount_PROTECT, linkpb.Mount_DIRECTORY, linkpb.Mount_SYMLINK}, m.GetKind())
}

// unlistable is the mode of a directory whose entries are not shown. Later mounts in it can still be reached.
const unlistable = 0o111

func (b *builder) makeUnreadable(target string) error {
	fd, err := b.lookUp(target, unix.O_NOFOLLOW)
	if isAbsent(err) || errors.Is(err, unix.EACCES) {
		return nil // the Session cannot reach it either
	} else if err != nil {
		return err
	}
	var cover int
	if fileType(fd) == unix.S_IFDIR {
		cover, err = b.keep(newTmpfs(unlistable))
		b.unsealed = append(b.unsealed, cover)
	} else {
		cover, err = b.stageUnreadable()
	}
	if err != nil {
		return err
	}
	return attach(cover, fd)
}
