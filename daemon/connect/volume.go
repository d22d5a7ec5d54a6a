package connect

import "golang.org/x/sys/unix"

// isEphemeral reports whether directory ends with its container: it is in
// memory, or on the container's own root.
func isEphemeral(directory string) bool {
	var filesystem unix.Statfs_t
	if unix.Statfs(directory, &filesystem) == nil && filesystem.Type == unix.TMPFS_MAGIC {
		return true
	}
	// Before Linux 5.8 both mount IDs are zero, and the devices decide.
	var own, root unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, directory, 0, unix.STATX_MNT_ID, &own) == nil &&
		unix.Statx(unix.AT_FDCWD, "/", 0, unix.STATX_MNT_ID, &root) == nil &&
		own.Mnt_id == root.Mnt_id && own.Dev_major == root.Dev_major && own.Dev_minor == root.Dev_minor
}
