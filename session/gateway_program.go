package session

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// An unreadableProgram is a copy of this binary, in memory, that can only be run.
//
// An ordinary account's gateway has a user namespace of its own, in which all of that account's processes have
// CAP_SYS_PTRACE. The kernel keeps them out of its memory only if it was started from a file that it cannot read.
type unreadableProgram struct {
	mu   sync.Mutex
	file *os.File // nil until first needed
}

// descriptor is open for as long as p is in use.
func (p *unreadableProgram) descriptor() (_ uintptr, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.file == nil {
		if p.file, err = copyOwnProgram(); err != nil {
			return 0, fmt.Errorf("copy the daemon's program into memory: %w", err)
		}
	}
	return p.file.Fd(), nil
}

func copyOwnProgram() (*os.File, error) {
	own, err := os.Open(ownProgram)
	if err != nil {
		return nil, err
	}
	defer own.Close()
	const name = "a13n-envd"
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) { // before Linux 6.3, every such file can be run
		fd, err = unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	}
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	copied := os.NewFile(uintptr(fd), name)
	if _, err = io.Copy(copied, own); err == nil {
		err = copied.Chmod(0o111)
	}
	if err != nil {
		return nil, errors.Join(err, copied.Close())
	}
	return copied, nil
}
