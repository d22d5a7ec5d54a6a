//go:build unix

package claim

import (
	"fmt"
	"os"
	"syscall"

	"a13n-sandbox/cmd/internal/hostfile"
)

// hold ignores a failure: where there are no locks, no sweep gets one either.
func hold(file *os.File) { _ = hostfile.Lock(file) }

// openDead opens a claim that nobody holds.
func openDead(path string) (*os.File, error) {
	file, err := openOwn(path)
	if err != nil {
		return nil, err
	}
	if err := hostfile.TryLock(file); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// openOwn refuses a link, and what belongs to another user.
func openOwn(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	var stat syscall.Stat_t
	if syscall.Fstat(int(file.Fd()), &stat) != nil || int(stat.Uid) != os.Geteuid() {
		_ = file.Close()
		return nil, fmt.Errorf("%s belongs to another user", path)
	}
	return file, nil
}
