//go:build linux

package native

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userns"
	"a13n-sandbox/proto/subpath"
)

// canUseHome reports whether account could use the Spec's home mount as the user does.
// Only in a Range can it be otherwise: there the user is one fixed ID, and only the machine's root can map a mount.
func canUseHome(spec sandbox.Spec, m userns.Mapping, account envd.Account) bool {
	if spec.Home == sandbox.HomeNone || m.Kind != userns.Range || account == (envd.Account{UID: userns.UserID, GID: userns.UserID}) {
		return true
	}
	// Root can read a file whose owner and group are both mapped. What it wrote would not be the user's.
	var home unix.Stat_t
	return spec.Home == sandbox.HomeReadOnly && account.UID == 0 && unix.Stat(spec.HomeDirectory, &home) == nil && int(home.Gid) == os.Getegid()
}

// checkHome refuses a home that the user could not use either.
func checkHome(spec sandbox.Spec) error {
	access := uint32(unix.R_OK | unix.X_OK)
	switch spec.Home {
	case sandbox.HomeNone:
		return nil
	case sandbox.HomeReadWrite:
		access |= unix.W_OK
	}
	if err := unix.Access(spec.HomeDirectory+"/.", access); err != nil {
		return fmt.Errorf("the home directory %q cannot be mounted %s: %w", spec.HomeDirectory, spec.Home, err)
	}
	return nil
}

// mountHome adds the Spec's home mount, if it has one, for the account that l has.
func (l *launching) mountHome(spec sandbox.Spec, data string) error {
	if spec.Home == sandbox.HomeNone {
		return nil
	}
	source, err := filepath.EvalSymlinks(spec.HomeDirectory)
	if err != nil {
		return err
	}
	home := &launch.Home{Source: launch.Path(source), Target: sandbox.HomePath, ReadOnly: spec.Home == sandbox.HomeReadOnly}
	// It has the records and images that starts trust, and the socket of every sandbox, which even a read-only mount would lead to.
	if data, err = filepath.EvalSymlinks(data); err != nil {
		return err
	} else if subpath.Within(data, source) {
		return fmt.Errorf("%q lies in %q, where sandboxes are kept", source, data)
	} else if below, isWithin := subpath.Name(source, data); isWithin {
		home.Hidden = launch.Path(below)
	}
	if l.request.Home = home; l.mapping.Kind == userns.Root {
		home.IsInherited = true
		l.home, err = mappedMount(source, l.mapping, *l.settings.Account)
	}
	return err
}

// mappedMount returns a detached mount of directory in which the files of its owner are the account's.
func mappedMount(directory string, m userns.Mapping, account envd.Account) (_ *os.File, err error) {
	fd, err := unix.OpenTree(unix.AT_FDCWD, directory, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return nil, os.NewSyscallError("open_tree", err)
	}
	tree := os.NewFile(uintptr(fd), directory)
	defer func() {
		if err != nil {
			_ = tree.Close()
		}
	}()
	var owner unix.Stat_t
	if err := unix.Fstat(fd, &owner); err != nil {
		return nil, err
	}
	uid, _ := m.UIDs.Outside(account.UID)
	gid, _ := m.GIDs.Outside(account.GID)
	ids, err := newUserNamespace(
		syscall.SysProcIDMap{ContainerID: int(owner.Uid), HostID: int(uid), Size: 1},
		syscall.SysProcIDMap{ContainerID: int(owner.Gid), HostID: int(gid), Size: 1})
	if err != nil {
		return nil, err
	}
	defer ids.Close()
	attributes := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE, Userns_fd: uint64(ids.Fd())}
	if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, attributes); err != nil {
		return nil, fmt.Errorf("root's sandbox needs an ID-mapped mount, which a file system in %q does not offer: %w", directory, err)
	}
	return tree, nil
}

// newUserNamespace returns one with no process in it. A launcher that is never instructed serves to make it.
func newUserNamespace(uid, gid syscall.SysProcIDMap) (*os.File, error) {
	daemon, err := findDaemon()
	if err != nil {
		return nil, err
	}
	silent, held, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer silent.Close()
	defer held.Close()
	cmd := exec.Command(daemon, launch.Command)
	cmd.Env, cmd.ExtraFiles = []string{}, []*os.File{silent}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWPID, UidMappings: []syscall.SysProcIDMap{uid}, GidMappings: []syscall.SysProcIDMap{gid},
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", cmd.Process.Pid))
	killErr := cmd.Process.Kill()
	_ = cmd.Wait() // it was killed
	if err != nil {
		return nil, errors.Join(err, killErr)
	}
	return namespace, nil
}
