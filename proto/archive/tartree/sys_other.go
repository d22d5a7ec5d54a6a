//go:build !linux

package tartree

import "golang.org/x/sys/unix"

const searchOnly = unix.O_RDONLY

func openDirectory(dir int, base string, _ bool) (int, error) {
	return openAt(dir, base, searchOnly|unix.O_DIRECTORY, 0)
}

func chmodDirectory(fd int, mode uint32) error { return unix.Fchmod(fd, mode) }
