package confine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/session/internal/link/linkpb"
)

// Masks are files in a layer above the machine's. A mount on the file itself would
// not do: the kernel drops it when the file is replaced outside.

// AssignMasks gives each mask to the mount that shows its path, and refuses a mask that cannot be enforced.
func AssignMasks(mounts []*linkpb.Mount, masks []*eipv1.Mask) error {
	masks = slices.SortedStableFunc(slices.Values(masks), func(a, b *eipv1.Mask) int { return cmp.Compare(a.GetPath(), b.GetPath()) })
	masked := map[string]bool{}
	for _, mask := range masks {
		name := mask.GetPath()
		for name != "/" && !masked[name] {
			name = path.Dir(name)
		}
		if masked[name] {
			continue
		}
		masked[mask.GetPath()] = true
		if err := assignMask(mounts, mask); err != nil {
			return fmt.Errorf("cannot mask %q: %w", mask.GetPath(), err)
		}
	}
	return nil
}

func assignMask(mounts []*linkpb.Mount, mask *eipv1.Mask) error {
	for _, m := range slices.Backward(mounts) {
		ofMachine := m.GetKind() == linkpb.Mount_BIND || m.GetKind() == linkpb.Mount_OVERLAY
		switch {
		case ofMachine && subpath.Within(mask.GetPath(), m.GetTarget()):
			return fmt.Errorf("%s is mounted, so leave out the mask or that mount", m.GetTarget())
		case !replaces(m) || !subpath.Within(m.GetTarget(), mask.GetPath()):
		case !ofMachine:
			return nil // the view shows none of the machine's files there
		case m.GetKind() == linkpb.Mount_BIND && !m.GetReadOnly():
			return fmt.Errorf("%s is writable, so make it read-only or give it an overlay", m.GetTarget())
		default:
			m.Masks = append(m.Masks, mask)
			return nil
		}
	}
	return nil
}

// stageLayer returns a layer with p's masks and regrouped copies.
// An overlay shows the attributes of a directory's topmost layer, so each directory in the layer gets the attributes of its original in p.
func (b *builder) stageLayer(p place) (int, error) {
	staged := b.stagedName()
	if err := unix.Mkdirat(b.stage, staged, 0o700); err != nil {
		return -1, err
	}
	layer, err := b.keep(openPath(b.stage, staged, 0, 0))
	if err != nil {
		return -1, err
	}
	parents := map[string]bool{}
	addParents := func(name string) {
		for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
			parents[parent] = true
		}
	}
	for _, mask := range p.masks {
		name := nameIn(p.target, mask.GetPath())
		if err := makeMask(p, name, pathOf(layer), mask); err != nil {
			return -1, err
		}
		addParents(name)
	}
	for _, name := range p.regrouped {
		if err := regroup(p, string(name), pathOf(layer)); err != nil {
			return -1, fmt.Errorf("cannot copy %q, which is of another group: %w", path.Join(p.target, string(name)), err)
		}
		addParents(string(name))
	}
	for parent := range parents {
		copied := pathOf(layer) + "/" + parent
		if info, err := os.Lstat(copied); err != nil || !info.IsDir() {
			continue // nothing was made in it
		}
		original, err := p.open(parent)
		if err == nil {
			err = errors.Join(copyAttributes(original, copied), unix.Close(original))
		}
		if err != nil {
			return -1, fmt.Errorf("cannot copy the attributes of %q: %w", path.Join(p.target, parent), err)
		}
	}
	return layer, copyAttributes(p.fd, pathOf(layer))
}

// makeMask makes name in the directory layer, if p has that name.
func makeMask(p place, name, layer string, mask *eipv1.Mask) error {
	original, err := p.open(name)
	switch {
	case isAbsent(err) || errors.Is(err, unix.EACCES): // the Session cannot reach it either
		return nil
	case errors.Is(err, unix.ELOOP):
		return maskBehindLink(mask)
	case err == nil:
		defer unix.Close(original)
		err = writeMask(layer+"/"+name, original, mask)
	}
	if err != nil {
		return fmt.Errorf("cannot mask %q: %w", mask.GetPath(), err)
	}
	return nil
}

func maskBehindLink(mask *eipv1.Mask) error {
	return fmt.Errorf("cannot mask %q: the path goes through a link, so name what it resolves to", mask.GetPath())
}

// unreadable is a socket that nothing listens on. Unlike a file with no permissions
// it cannot be opened by root or after a chmod, and no export carries it.
const unreadable = unix.S_IFSOCK

func writeMask(file string, original int, mask *eipv1.Mask) error {
	if err := os.MkdirAll(path.Dir(file), 0o700); err != nil {
		return err
	}
	if mask.Content == nil {
		return unix.Mknod(file, unreadable, 0)
	}
	if err := os.WriteFile(file, []byte(mask.GetContent()), 0o644); err != nil || fileType(original) != unix.S_IFREG {
		return err
	}
	return copyAttributes(original, file)
}

// stageUnreadable returns a detached mount of a file that cannot be opened.
func (b *builder) stageUnreadable() (int, error) {
	staged := b.stagedName()
	if err := unix.Mknodat(b.stage, staged, unreadable, 0); err != nil {
		return -1, err
	}
	fd, err := b.keep(openPath(b.stage, staged, 0, 0))
	if err != nil {
		return -1, err
	}
	return b.keep(cloneTree(fd, true))
}

// copyAttributes gives a file the times, permissions and owner of original.
// In a user namespace that does not map that owner, the file keeps the worker's.
func copyAttributes(original int, file string) error {
	var stat unix.Stat_t
	if err := unix.Fstat(original, &stat); err != nil {
		return err
	}
	mode := stat.Mode & 0o7777
	if fileType(original) != unix.S_IFDIR {
		mode &= 0o777
	}
	if err := cmp.Or(unix.UtimesNano(file, []unix.Timespec{stat.Atim, stat.Mtim}), unix.Chmod(file, mode)); err != nil {
		return err
	}
	const aclName = "system.posix_acl_access"
	if size, err := unix.Getxattr(pathOf(original), aclName, nil); err == nil {
		acl := make([]byte, size)
		if size, err = unix.Getxattr(pathOf(original), aclName, acl); err != nil || unix.Setxattr(file, aclName, acl[:size], 0) != nil {
			// The ACL was not copied.
			// With an ACL the group bits are only its mask, but without one they grant access, so they are replaced by the bits for others.
			if err := unix.Chmod(file, mode&^0o070|mode&0o007<<3); err != nil {
				return err
			}
		}
	}
	if err := unix.Chown(file, int(stat.Uid), int(stat.Gid)); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}
