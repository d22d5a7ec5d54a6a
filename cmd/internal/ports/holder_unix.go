//go:build unix

package ports

import (
	"os"
	"syscall"
)

// hold makes this process the [holder] of lock. Closing any descriptor of the file would give that up.
func hold(lock *os.File) error {
	return syscall.FcntlFlock(lock.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK})
}

// holder returns the PID of the relay that has the lock at path, or zero. The kernel tells it, so it is never another process's.
func holder(path string) int {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	if syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock) != nil || lock.Type == syscall.F_UNLCK {
		return 0
	}
	return max(0, int(lock.Pid))
}

func forgetHolder(string) {}
