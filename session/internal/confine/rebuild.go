package confine

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// rebuild shows a directory that cannot be an overlay's layer, because of a locked mount
// below it. A tmpfs takes its place, and gets each entry but its sockets, FIFOs and devices.
func (b *builder) rebuild(p place) error {
	copied, err := b.keep(newTmpfs(unlistable))
	if err != nil {
		return err
	}
	b.unsealed = append(b.unsealed, copied)
	if err := b.mountAt(p.target, copied); err != nil {
		return err
	}
	entries, err := os.ReadDir(pathOf(p.fd))
	if errors.Is(err, fs.ErrPermission) {
		return b.rebuildWaysToMounts(p, copied)
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := b.rebuildEntry(p, copied, entry.Name(), entry.Type()); err != nil {
			return err
		}
	}
	return copyAttributes(p.fd, pathOf(copied))
}

// rebuildWaysToMounts rebuilds a directory that cannot be listed. It adds only the names that lead to mount points, since no others are known.
func (b *builder) rebuildWaysToMounts(p place, copied int) error {
	done := map[string]bool{}
	for _, point := range topmostBelow(b.mountPoints, p.source) {
		name, _, _ := strings.Cut(nameIn(p.source, point), "/")
		if done[name] {
			continue
		}
		done[name] = true
		if info, err := os.Lstat(pathOf(p.fd) + "/" + name); err == nil {
			if err := b.rebuildEntry(p, copied, name, info.Mode().Type()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *builder) rebuildEntry(p place, copied int, name string, kind fs.FileMode) (err error) {
	inner := p.below(name)
	switch {
	case len(inner.masks) > 0 && inner.masks[0].GetPath() == inner.target:
		return makeMask(p, name, pathOf(copied), inner.masks[0])
	case kind == fs.ModeSymlink:
		if len(inner.masks) > 0 {
			return maskBehindLink(inner.masks[0])
		}
		text, err := os.Readlink(pathOf(p.fd) + "/" + name)
		if err != nil {
			return nil // removed since, or out of the account's reach
		}
		return unix.Symlinkat(text, copied, name)
	case kind == fs.ModeDir:
		err = unix.Mkdirat(copied, name, 0o755)
	case kind.IsRegular():
		err = createFile(copied, name)
	default:
		return nil
	}
	if err != nil || b.willCover(inner.target) {
		return err
	}
	if err = b.showInner(p, name); errors.Is(err, unix.EACCES) {
		return b.makeUnreadable(inner.target) // p can be listed, and not entered
	}
	return err
}
