package nofollow

import "golang.org/x/sys/unix"

const searchOnly = unix.O_RDONLY

// Chmod sets the mode of d itself.
func (d Dir) Chmod(mode uint32) error { return unix.Fchmod(int(d), mode) }
