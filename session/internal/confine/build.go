package confine

import (
	"errors"
	"fmt"
	"os"
	"path"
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

	root int
	// stage is a tmpfs under the new root, for what is mounted from nowhere else.
	stage  int
	staged int
	// unsealed are file systems that become read-only once all mount points are in them.
	unsealed []int
	layers   []Layer
}

func buildView(jail *linkpb.Jail, account *linkpb.Account) ([]Layer, error) {
	b := &builder{account: account}
	defer b.close()
	defer unix.Umask(unix.Umask(0)) // modes are as the plan says

	// Without this, what follows would show outside too.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, os.NewSyscallError("mount", err)
	}
	parents, err := b.openParents(jail.GetPrivate())
	if err != nil {
		return nil, err
	}
	if err := b.hidePrivate(jail.GetPrivate()); err != nil {
		return nil, err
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
	for i, m := range jail.GetMounts() {
		if err := b.apply(m, sources[i]); err != nil {
			return nil, fmt.Errorf("cannot make %s (%s): %w", m.GetTarget(), strings.ToLower(m.GetKind().String()), err)
		}
	}
	if err := b.pin(parents); err != nil {
		return nil, err
	}
	return b.layers, b.enter()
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

// Unreachable reports whether the fault is the path's, and not the kernel's.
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
		mount, err = b.stageFile(m.GetContent())
	case linkpb.Mount_OVERLAY:
		return b.overlay(m, from)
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

func (b *builder) stageFile(content []byte) (int, error) {
	fd, err := unix.Openat(b.stage, b.stagedName(), unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o444)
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

// overlay gives lower a writable layer on the stage.
func (b *builder) overlay(m *linkpb.Mount, lower source) error {
	target := m.GetTarget()
	var stat unix.Stat_t
	if err := unix.Fstat(lower.fd, &stat); err != nil {
		return err
	}
	upper, work := b.stagedName(), b.stagedName()
	if err := errors.Join(unix.Mkdirat(b.stage, upper, stat.Mode&0o7777), unix.Mkdirat(b.stage, work, 0o700)); err != nil {
		return err
	}
	// Owning a directory that all may read gains the account only the right to write in the layer.
	const readByAll = 0o555
	if m.GetOwned() && b.account != nil && stat.Mode&readByAll == readByAll {
		stat.Uid, stat.Gid = b.account.GetUid(), b.account.GetGid()
	}
	// The overlay's top shows the upper directory's owner, which in a user namespace can only be ours.
	if err := unix.Fchownat(b.stage, upper, int(stat.Uid), int(stat.Gid), 0); err != nil && !errors.Is(err, unix.EINVAL) {
		return err
	}
	changes, err := unix.Openat(b.stage, upper, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	b.layers = append(b.layers, Layer{Path: target, Upper: os.NewFile(uintptr(changes), "upper layer")})

	// userxattr keeps the layer's markers readable without privileges.
	mount, err := b.keep(newFilesystem("overlay", unix.MOUNT_ATTR_NODEV,
		"lowerdir", pathOf(lower.fd), "upperdir", pathOf(changes), "workdir", pathOf(b.stage)+"/"+work, "userxattr", ""))
	if err == nil {
		err = b.mountAt(target, mount)
	}
	for _, sub := range lower.below {
		if err == nil {
			err = b.mountAt(path.Join(target, strings.TrimPrefix(sub.path, m.GetSource())), sub.tree)
		}
	}
	return err
}

// cover hides or protects what is at a mount's target, if anything is.
func (b *builder) cover(m *linkpb.Mount) error {
	fd, err := b.lookUp(m.GetTarget(), 0)
	switch {
	case isAbsent(err) || errors.Is(err, unix.EACCES): // nor could the Session reach it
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

// enter makes the new root this process's. It is mounted over the old one, so
// even a break out of the chroot ends there; pivot_root would do no better, and
// Docker's seccomp profile refuses it.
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
