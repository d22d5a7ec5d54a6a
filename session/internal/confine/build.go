package confine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"a13n-sandbox/session/internal/link/linkpb"
)

// A Layer is the writable half of one overlay.
type Layer struct {
	// Path is where the overlay is mounted.
	Path string
	// Upper is the directory that has its changes, which no path in the view reaches.
	Upper *os.File
}

// A builder makes a new root beside the old one, and then moves the process into it.
type builder struct {
	account *linkpb.Account // nil when the worker stays as it is
	open    []int

	// mountPoints are those of the old root. An overlay omits the mounts below its source, so each is mounted again separately.
	mountPoints []string
	// locked are the mountPoints that came from outside the worker's user namespace.
	// The kernel refuses an overlay that would uncover what is under one.
	locked []string
	// ahead are the mounts of the plan that are yet to be made.
	ahead []*linkpb.Mount

	root int
	// stage is a tmpfs hidden under the new root. It holds the files and layers that the builder itself creates.
	stage  int
	staged int
	// writable holds the overlays' writable layers. It is the stage, unless the jail names a directory.
	writable int
	// unsealed are file systems that become read-only once all mount points are in them.
	unsealed []int
	layers   []Layer
}

func buildView(jail *linkpb.Jail, account *linkpb.Account) ([]Layer, error) {
	b := &builder{account: account}
	defer b.close()
	defer unix.Umask(unix.Umask(0)) // so that files get exactly the plan's modes

	// Keep the mounts below from propagating to the daemon's namespace.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, os.NewSyscallError("mount", err)
	}
	parents, err := b.openParents(jail.GetPrivate())
	if err != nil {
		return nil, err
	}
	if directory := jail.GetLayerDirectory(); directory != "" {
		// Open it now: it lies among the daemon's own files, which hidePrivate hides.
		if b.writable, err = b.keep(openPath(unix.AT_FDCWD, directory, unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)); err != nil {
			return nil, fmt.Errorf("cannot open %s: %w", directory, err)
		}
	}
	layered := slices.ContainsFunc(jail.GetMounts(), isLayered)
	if layered && jail.GetRootless() != nil {
		if b.locked, err = readMountPoints(); err != nil {
			return nil, err
		}
	}
	if err := b.hidePrivate(jail.GetPrivate()); err != nil {
		return nil, err
	}
	if layered {
		if b.mountPoints, err = readMountPoints(); err != nil {
			return nil, err
		}
	}
	sources := make([]source, len(jail.GetMounts()))
	for i, m := range jail.GetMounts() {
		if m.GetKind() == linkpb.Mount_BIND || m.GetKind() == linkpb.Mount_OVERLAY {
			if sources[i], err = b.openSource(m); err != nil {
				return nil, &SourceError{Path: m.GetSource(), Err: err}
			}
		}
	}
	if err := b.makeStage(); err != nil {
		return nil, err
	}
	if jail.GetLayerDirectory() == "" {
		b.writable = b.stage
	}
	for i, m := range jail.GetMounts() {
		b.ahead = jail.GetMounts()[i+1:]
		if err := b.apply(m, sources[i]); err != nil {
			return nil, fmt.Errorf("cannot make %s (%s): %w", m.GetTarget(), strings.ToLower(m.GetKind().String()), err)
		}
	}
	if err := b.pin(parents); err != nil {
		return nil, err
	}
	if err := b.enter(); err != nil || jail.GetRootless() == nil {
		return b.layers, err
	}
	return b.layers, b.ownSSHSettings(sshSettings, map[string]bool{})
}

// A SourceError means that something to be mounted could not be opened.
type SourceError struct {
	Path string
	Err  error
}

func (e *SourceError) Error() string {
	if errors.Is(e.Err, unix.ELOOP) {
		return fmt.Sprintf("cannot mount %q: the path goes through a link, so name what it resolves to", e.Path)
	}
	return fmt.Sprintf("cannot mount %q: %v", e.Path, e.Err)
}

// Unreachable reports whether the path is at fault, rather than the kernel: it is missing, forbidden or goes through a link.
func (e *SourceError) Unreachable() bool {
	return isAbsent(e.Err) || errors.Is(e.Err, unix.ELOOP) || errors.Is(e.Err, unix.EACCES)
}

func (e *SourceError) Unwrap() error { return e.Err }

// keep takes over a descriptor until the builder closes.
func (b *builder) keep(fd int, err error) (int, error) {
	if err == nil {
		b.open = append(b.open, fd)
	}
	return fd, err
}

// closeFrom closes b.open[first:], except the descriptors that enter needs.
// This keeps the descriptor table small: each time it grows, a process with threads waits for milliseconds.
func (b *builder) closeFrom(first int) {
	needed := slices.DeleteFunc(b.open[first:], func(fd int) bool {
		if fd == b.root || slices.Contains(b.unsealed, fd) {
			return false
		}
		_ = unix.Close(fd)
		return true
	})
	b.open = b.open[:first+len(needed)]
}

func (b *builder) close() {
	for _, fd := range b.open {
		_ = unix.Close(fd)
	}
}

// makeStage mounts the stage over "/". Paths still resolve in the old root,
// since a lookup starts below whatever is mounted on its root.
func (b *builder) makeStage() (err error) {
	if b.root, err = b.keep(openPath(unix.AT_FDCWD, "/", 0, 0)); err != nil {
		return err
	}
	if b.stage, err = b.keep(newTmpfs(0o700)); err != nil {
		return err
	}
	return attach(b.stage, b.root)
}

func (b *builder) stagedName() string {
	b.staged++
	return strconv.Itoa(b.staged)
}

func (b *builder) apply(m *linkpb.Mount, from source) error {
	defer b.closeFrom(len(b.open))
	const noDevices = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC | unix.MOUNT_ATTR_NODEV
	var (
		mount = from.fd
		err   error
	)
	switch m.GetKind() {
	case linkpb.Mount_BIND:
		if from.missing {
			return nil
		} else if from.link != "" {
			return b.symlink(from.link, m.GetTarget())
		} else if isLayered(m) {
			return b.show(placeOf(m, from))
		}
	case linkpb.Mount_TMPFS:
		if mount, err = b.keep(newTmpfs(m.GetMode())); m.GetReadOnly() {
			b.unsealed = append(b.unsealed, mount)
		}
	case linkpb.Mount_PROC:
		mount, err = b.keep(newFilesystem("proc", noDevices))
	case linkpb.Mount_DEVPTS:
		mount, err = b.keep(newFilesystem("devpts", noDevices&^unix.MOUNT_ATTR_NODEV, "ptmxmode", "0666", "mode", "0600"))
	case linkpb.Mount_FILE:
		mount, err = b.stageFile(m.GetContent(), cmp.Or(m.GetMode(), 0o444))
	case linkpb.Mount_OVERLAY:
		return b.overlay(placeOf(m, from), m.GetOwned())
	case linkpb.Mount_DIRECTORY:
		return b.directory(m)
	case linkpb.Mount_SYMLINK:
		return b.symlink(m.GetSource(), m.GetTarget())
	case linkpb.Mount_HIDE, linkpb.Mount_PROTECT:
		return b.cover(m)
	}
	if err != nil {
		return err
	}
	return b.mountAt(m.GetTarget(), mount)
}

func (b *builder) stageFile(content []byte, mode uint32) (int, error) {
	fd, err := unix.Openat(b.stage, b.stagedName(), unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, mode)
	if err != nil {
		return -1, err
	}
	file := os.NewFile(uintptr(fd), "staged file")
	defer file.Close()
	if _, err := file.Write(content); err != nil {
		return -1, err
	}
	return b.keep(cloneTree(fd, true))
}

// cover hides or protects what is at a mount's target, if anything is.
func (b *builder) cover(m *linkpb.Mount) error {
	fd, err := b.lookUp(m.GetTarget(), 0)
	switch {
	case isAbsent(err) || errors.Is(err, unix.EACCES): // the Session cannot reach it either
		return nil
	case err != nil:
		return err
	case m.GetKind() == linkpb.Mount_HIDE:
		return b.hide(fd, false)
	}
	tree, err := b.keep(cloneTree(fd, true))
	if err != nil {
		return err
	}
	return attach(tree, fd)
}

// hide mounts something empty on fd. Unless it is sealed now, mount points can still be made in it.
func (b *builder) hide(fd int, sealNow bool) error {
	if fileType(fd) != unix.S_IFDIR {
		null, err := b.keep(openPath(unix.AT_FDCWD, os.DevNull, 0, 0))
		if err == nil {
			null, err = b.keep(cloneTree(null, true))
		}
		if err != nil {
			return err
		}
		return attach(null, fd)
	}
	empty, err := b.keep(newTmpfs(0o755))
	if err == nil && sealNow {
		err = makeReadOnly(empty, 0)
	}
	if err != nil {
		return err
	}
	b.unsealed = append(b.unsealed, empty)
	return attach(empty, fd)
}

// enter chroots into the new root. That is mounted over the old root, so a process that escapes the chroot still arrives in the new one.
// pivot_root would do no better, and Docker's seccomp profile refuses it.
func (b *builder) enter() error {
	for _, mount := range b.unsealed {
		if err := makeReadOnly(mount, 0); err != nil {
			return err
		}
	}
	if err := unix.Fchdir(b.root); err != nil {
		return os.NewSyscallError("fchdir", err)
	}
	return os.NewSyscallError("chroot", unix.Chroot("."))
}
