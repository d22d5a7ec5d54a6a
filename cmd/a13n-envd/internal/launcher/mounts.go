package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/launch"
)

// runtimePart is the part of a generation that holds commands' large output.
const runtimePart = "run"

// ofMachine are the machine's paths that the daemon passes on to Sessions, read-only.
// Programs read the number of processors and the layout of memory from those in /sys.
var ofMachine = []string{
	"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty",
	"/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm/transparent_hugepage",
}

// A sandbox builds a sandbox's file system. Its mounts are made while the machine's files are reachable,
// and attached only after leaveMachine, so that no link in the sandbox can lead to those files.
type sandbox struct {
	launch.Request
	// uid and gid are the account's.
	uid, gid int
	// isSingle says that the user namespace has root and no other ID.
	isSingle bool

	// open lists the descriptors below, for close.
	open []int
	// image, cache, home and hiddenInHome are valid if the Request has them.
	image, cache, home, hiddenInHome int
	root, workspace, runtime, proc   int
	// shown has detached mounts by their mount point: those of ofMachine that exist, and the cgroups. In a virtual machine it has the shares.
	shown map[string]int
	// hostPoints has the mount point of each of the hostFiles.
	hostPoints map[string]int
}

// keep takes over a descriptor until the sandbox is built.
func (s *sandbox) keep(fd int, err error) (int, error) {
	if err == nil {
		s.open = append(s.open, fd)
	}
	return fd, err
}

func (s *sandbox) close() {
	for _, fd := range s.open {
		_ = unix.Close(fd)
	}
}

// openMachine opens the machine's directories with the user's own IDs, since the namespace's root may be unable to reach them.
func (s *sandbox) openMachine() (err error) {
	s.shown = map[string]int{}
	if s.Machine != nil {
		err = s.openMachineMounts()
	} else {
		s.image, err = s.keep(openPath(unix.AT_FDCWD, string(s.Image), unix.O_DIRECTORY, 0))
	}
	if err != nil {
		return fmt.Errorf("open the image: %w", err)
	}
	if s.Cache != nil {
		s.cache, err = s.keep(cloneTree(string(s.Cache.Source)))
		if err = cmp.Or(err, makeReadOnly(s.cache)); err != nil {
			return err
		}
	}
	if s.Home == nil {
		return nil
	}
	if s.Home.IsInherited {
		unix.CloseOnExec(launch.HomeFD)
		s.home, err = s.keep(launch.HomeFD, nil)
	} else {
		s.home, err = s.keep(cloneTree(string(s.Home.Source)))
	}
	if err == nil && s.Home.ReadOnly {
		err = makeReadOnly(s.home)
	}
	if err == nil && len(s.Home.Hidden) > 0 {
		s.hiddenInHome, err = s.keep(openPath(s.home, string(s.Home.Hidden), unix.O_DIRECTORY, unix.RESOLVE_BENEATH|unix.RESOLVE_NO_SYMLINKS))
	}
	if err != nil {
		return fmt.Errorf("mount the home directory: %w", err)
	}
	return nil
}

// makeMounts makes the sandbox's detached mounts. It runs in the generation's directory.
func (s *sandbox) makeMounts() (err error) {
	if s.Machine != nil {
		s.root, err = s.makeMachineRoot()
	} else {
		s.root, err = s.keep(s.makeOverlay())
	}
	if err != nil {
		return err
	}
	if err := cmp.Or(s.makeWorkspace(), makeIfMissing(runtimePart, 0o700)); err != nil {
		return err
	}
	if s.workspace, err = s.keep(cloneTree(launch.Workspace)); err != nil {
		return err
	}
	if s.runtime, err = s.keep(cloneTree(runtimePart)); err != nil {
		return err
	}
	// The kernel allows a new /proc only while the machine's is fully visible.
	if s.proc, err = s.keep(newFilesystem("proc", inert)); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	for _, path := range ofMachine {
		tree, err := s.keep(cloneTree(path))
		if errors.Is(err, unix.ENOENT) {
			continue
		} else if err := cmp.Or(err, makeReadOnly(tree)); err != nil {
			return err
		}
		s.shown[path] = tree
	}
	return s.showCgroups()
}

// leaveMachine makes s.root the root, and drops every other mount.
func (s *sandbox) leaveMachine() error {
	machine, err := s.keep(openPath(unix.AT_FDCWD, "/", 0, 0))
	if err != nil {
		return err
	}
	// A command can run /proc/self/exe, and so reach this program's file through the mount that it was started from (CVE-2019-5736).
	if err := makeReadOnly(machine); err != nil {
		return err
	}
	var executable unix.Statfs_t
	if err := unix.Statfs("/proc/self/exe", &executable); err != nil || executable.Flags&unix.ST_RDONLY == 0 {
		return errors.Join(errors.New("cannot keep the sandbox from changing a13n-envd's own file"), err)
	}
	if err := cmp.Or(attach(s.root, machine), unix.Fchdir(s.root)); err != nil {
		return err
	}
	// This leaves the old root mounted on the new one.
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	return cmp.Or(os.NewSyscallError("umount", unix.Unmount(".", unix.MNT_DETACH)), os.Chdir("/"))
}

// inert are the attributes of a mount that holds no program and no device.
const inert = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOEXEC

// An option of a file system is a flag if it has no value.
type option struct{ name, value string }

// newFilesystem returns a detached mount.
func newFilesystem(kind string, attributes int, options ...option) (int, error) {
	context, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, os.NewSyscallError("fsopen", err)
	}
	defer unix.Close(context)
	for _, o := range append(options, option{"source", kind}) {
		if o.value == "" {
			err = unix.FsconfigSetFlag(context, o.name)
		} else {
			err = unix.FsconfigSetString(context, o.name, o.value)
		}
		if err != nil {
			return -1, os.NewSyscallError("fsconfig "+o.name, err)
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return -1, os.NewSyscallError("fsconfig", err)
	}
	mount, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, attributes)
	return mount, os.NewSyscallError("fsmount", err)
}

// cloneTree returns a detached copy of what is at path, and of all that is mounted below it.
func cloneTree(path string) (int, error) {
	tree, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return -1, &os.PathError{Op: "mount", Path: path, Err: err}
	}
	return tree, nil
}

// makeReadOnly covers all that is mounted below tree too.
func makeReadOnly(tree int) error {
	err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	return os.NewSyscallError("mount_setattr", err)
}

func attach(mount, target int) error {
	return os.NewSyscallError("move_mount", unix.MoveMount(mount, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH))
}

// attachAt mounts on a link itself, if path ends in one.
func attachAt(mount int, path string) error {
	if err := unix.MoveMount(mount, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return &os.PathError{Op: "mount on", Path: path, Err: err}
	}
	return nil
}

func openPath(directory int, path string, flags, resolve uint64) (fd int, err error) {
	// A mount or a rename anywhere on the machine can make a scoped lookup give up.
	const tries = 32
	for range tries {
		fd, err = unix.Openat2(directory, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | flags, Resolve: resolve})
		if !errors.Is(err, unix.EAGAIN) {
			break
		}
	}
	if err != nil {
		return -1, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return fd, nil
}

// pathOf names a descriptor for a call that takes only paths.
func pathOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
