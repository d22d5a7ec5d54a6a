package layerfs

import (
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

var memoryHasAttributes = sync.OnceValue(func() bool {
	fd, err := unix.MemfdCreate("trial", unix.MFD_CLOEXEC)
	if err != nil {
		return true
	}
	defer unix.Close(fd)
	return !errors.Is(unix.Fsetxattr(fd, "user.a13n.trial", nil, 0), unix.ENOTSUP)
})

func isOnDisk(directory string) bool {
	disks := []uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC}
	var filesystem unix.Statfs_t
	return unix.Statfs(directory, &filesystem) == nil && slices.Contains(disks, uint32(filesystem.Type))
}
