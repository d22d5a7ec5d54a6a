package launcher

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/psx"

	"a13n-sandbox/proto/cgroupfs"
)

const cgroupsPath = "/sys/fs/cgroup"

// showCgroups makes the sandbox's own cgroup the top of each hierarchy, read-only. Programs look for their limits there, as in a container.
func (s *sandbox) showCgroups() error {
	mounts := cgroupfs.Own().Mounts
	_, isUnified := mounts[cgroupsPath]
	for point, own := range mounts {
		if point != cgroupsPath && (isUnified || path.Dir(point) != cgroupsPath) {
			continue
		}
		tree, err := s.keep(cloneTree(own.Path))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			continue
		} else if err := cmp.Or(err, makeReadOnly(tree)); err != nil {
			return err
		}
		s.shown[point] = tree
	}
	// On every thread, since any of them may start a worker.
	if _, _, errno := psx.Syscall3(unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP, 0, 0); errno != 0 {
		return os.NewSyscallError("make a cgroup namespace", errno)
	}
	return nil
}
