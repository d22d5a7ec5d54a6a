package store

import (
	"os"
	"syscall"
)

const (
	aloneOrFail, shared = syscall.LOCK_EX | syscall.LOCK_NB, syscall.LOCK_SH
	onlyDirectory       = syscall.O_DIRECTORY | syscall.O_NOFOLLOW
)

func flock(file *os.File, how int) error { return syscall.Flock(int(file.Fd()), how) }
