package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/daemon/audit"
	"a13n-sandbox/daemon/config"
)

// enterVirtual detaches the shares into s.shown. It must run before any path of the sandbox's is opened, since a link there could
// lead to what a share hides. It also points stderr at a file that the user's machine can read after the virtual one has stopped.
func (s *sandbox) enterVirtual(vm *launch.VirtualMachine) error {
	log, err := os.OpenFile(path.Join(vm.Kept, launch.LogName), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	if err := unix.Dup3(int(log.Fd()), unix.Stderr, 0); err != nil {
		return os.NewSyscallError("dup3", err)
	}
	// Keep the unmounts below from propagating to the cloned mounts.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	s.shown = map[string]int{}
	for _, share := range vm.Shares {
		if s.shown[share.Target], err = s.keep(s.takeShare(share)); err != nil {
			return fmt.Errorf("mount %s: %w", share.Target, err)
		}
	}
	return nil
}

// setUpVirtual sets up a virtual machine's audit log, host name and mounts.
// It relies on every Session being confined, which hides the state directory and drops the capabilities that the daemon keeps.
func (s *sandbox) setUpVirtual(vm *launch.VirtualMachine, settings *config.Config) error {
	if !settings.Daemon.Sessions.ConfinesAll() {
		return errors.New("the Sessions of a virtual machine must be confined")
	}
	state := settings.Daemon.StateDirectory
	if err := os.Chmod(state, 0o700); err != nil {
		return err
	}
	if vm.AuditBytes > 0 {
		const flags = os.O_RDWR | os.O_CREATE | os.O_APPEND
		one, oneErr := os.OpenFile(path.Join(vm.Kept, launch.AuditNames[0]), flags, 0o600)
		other, otherErr := os.OpenFile(path.Join(vm.Kept, launch.AuditNames[1]), flags, 0o600)
		if err := cmp.Or(oneErr, otherErr); err != nil {
			return err
		}
		settings.Daemon.Audit = audit.OpenBounded(one, other, vm.AuditBytes)
	}
	if err := s.renameHost(vm.Hostname, state); err != nil {
		return err
	}
	// A tmpfs keeps the hook out of checkpoints.
	hook, err := s.keep(newFilesystem("tmpfs", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV, option{"mode", "755"}))
	if err != nil {
		return err
	}
	if err := attachDirectory(hook, "/run/a13n-envd"); err != nil {
		return err
	}
	for target, tree := range s.shown {
		if err := attachDirectory(tree, target); err != nil {
			return err
		}
	}
	return nil
}

// renameHost keeps the hostFiles in directory.
func (s *sandbox) renameHost(hostname, directory string) error {
	s.Hostname = hostname
	if err := cmp.Or(os.NewSyscallError("sethostname", unix.Sethostname([]byte(hostname))), ensureDirectory("/etc", os.Stat)); err != nil {
		return err
	}
	for name, text := range s.hostFiles() {
		own, point := path.Join(directory, name), "/etc/"+name
		if err := cmp.Or(os.WriteFile(own, []byte(text), 0o644), ensureFile(point)); err != nil {
			return err
		} else if err := bind(own, point); err != nil {
			return err
		}
	}
	return nil
}

func bind(source, target string) error {
	tree, err := cloneTree(source)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return attachAt(tree, target)
}

// takeShare returns a detached mount of the part of share that commands may see, and unmounts the engine's mount of it.
func (s *sandbox) takeShare(share launch.Share) (tree int, err error) {
	shown := share.Source
	if len(share.Hidden) > 0 {
		shown += "-shown"
		if err := s.frame(share, shown); err != nil {
			return -1, err
		}
		defer func() { err = cmp.Or(err, detach(shown)) }()
	}
	tree, err = cloneTree(shown)
	return tree, cmp.Or(err, detach(share.Source))
}

func detach(point string) error {
	return os.NewSyscallError("umount", unix.Unmount(point, unix.MNT_DETACH))
}

// frame shows share at point, without its hidden paths. Mounting over those would not do: on a disk that ignores case, another spelling
// bypasses a mount point. So each directory on the way to one is rebuilt in a read-only tmpfs, with its other entries mounted in it.
func (s *sandbox) frame(share launch.Share, point string) error {
	frame, err := s.keep(newFilesystem("tmpfs", inert, option{"mode", "755"}))
	if err != nil {
		return err
	}
	if err := attachDirectory(frame, point); err != nil {
		return err
	}
	if err := showExcept(share.Source, point, share.Hidden); err != nil {
		return err
	}
	return os.NewSyscallError("mount_setattr", unix.MountSetattr(frame, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
}

// showExcept shows the entries of source in the empty directory target, except the hidden paths.
func showExcept(source, target string, hidden []string) error {
	entries, err := os.ReadDir(source)
	if err != nil {
		return err
	}
	below, err := hiddenByEntry(source, entries, hidden)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		from, to := path.Join(source, entry.Name()), path.Join(target, entry.Name())
		switch rest, isOnTheWay := below[entry.Name()]; {
		case !isOnTheWay:
			err = showEntry(entry.Type(), from, to)
		case entry.IsDir() && rest != nil:
			if err = os.Mkdir(to, 0o755); err == nil {
				err = showExcept(from, to, rest)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// hiddenByEntry returns the rest of the hidden paths by the entry that they start with, and nil for an entry that is hidden whole.
func hiddenByEntry(directory string, entries []fs.DirEntry, hidden []string) (map[string][]string, error) {
	below := map[string][]string{}
	for _, each := range hidden {
		first, rest, _ := strings.Cut(each, "/")
		named, err := os.Lstat(path.Join(directory, first))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		isUnlisted := err == nil
		for _, entry := range entries {
			if name := entry.Name(); strings.EqualFold(name, first) || named != nil && isEntry(named, entry) {
				isUnlisted = false
				if earlier, isKnown := below[name]; rest == "" || isKnown && earlier == nil {
					below[name] = nil
				} else {
					below[name] = append(earlier, rest)
				}
			}
		}
		if isUnlisted {
			return nil, fmt.Errorf("%q must be hidden, and its directory lists it under another name", first)
		}
	}
	return below, nil
}

func isEntry(file fs.FileInfo, entry fs.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && os.SameFile(file, info)
}

// showEntry leaves out sockets and devices, and what the user's machine removes or withholds meanwhile.
func showEntry(kind fs.FileMode, from, to string) (err error) {
	switch kind {
	case fs.ModeSymlink:
		var target string
		if target, err = os.Readlink(from); err == nil {
			err = os.Symlink(target, to)
		}
	case fs.ModeDir, 0:
		var tree int
		if tree, err = cloneTree(from); err == nil {
			defer unix.Close(tree)
			return cmp.Or(makePointFor(tree, to), attachAt(tree, to))
		}
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}
