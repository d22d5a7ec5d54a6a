package launcher

import (
	"cmp"
	"os"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/launch"
)

// openMachineMounts follows no link, since one may have been put in a path after the driver chose it.
func (s *sandbox) openMachineMounts() error {
	for point, source := range s.Machine.Mounts {
		fd, err := openPath(unix.AT_FDCWD, source, 0, unix.RESOLVE_NO_SYMLINKS)
		if err != nil {
			return err
		}
		s.shown[point], err = s.keep(cloneTree(pathOf(fd)))
		if err = cmp.Or(err, makeReadOnly(s.shown[point]), unix.Close(fd)); err != nil {
			return &os.PathError{Op: "mount", Path: source, Err: err}
		}
	}
	return nil
}

// makeMachineRoot returns a detached mount that has only the Machine's links.
func (s *sandbox) makeMachineRoot() (root int, err error) {
	if s.shown[launch.UpperDirectory], err = s.keep(cloneTree(launch.Upper)); err != nil {
		return -1, err
	}
	if s.shown["/etc"], err = s.keep(cloneTree(launch.Etc)); err != nil {
		return -1, err
	}
	if root, err = s.keep(newFilesystem("tmpfs", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV, option{"mode", "755"})); err != nil {
		return -1, err
	}
	for path, text := range s.Machine.Links {
		if err := unix.Symlinkat(text, root, "."+path); err != nil {
			return -1, &os.PathError{Op: "make", Path: path, Err: err}
		}
	}
	return root, nil
}
