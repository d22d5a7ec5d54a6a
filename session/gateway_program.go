package session

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"a13n-sandbox/identity"
)

// An unreadableProgram is a copy of this binary, in memory, that can only be run.
//
// An ordinary account's gateway has a user namespace of its own, in which all of that account's processes have
// CAP_SYS_PTRACE. The kernel keeps them out of its memory only if it was started from a file that it cannot read.
type unreadableProgram struct {
	file *os.File

	mu       sync.Mutex
	isFilled bool
}

// newUnreadableProgram returns nil for root, whose gateways have no namespace of their own. It also does in a
// user namespace without root: the account has made that one, and so its processes can read the daemon too.
func newUnreadableProgram() (*unreadableProgram, error) {
	if root := new(identity.Account); os.Geteuid() == 0 || root.FitNamespace() != nil {
		return nil, nil
	}
	const name = "a13n-envd"
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) { // before Linux 6.3, every such file can be run
		fd, err = unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	}
	if err != nil {
		return nil, fmt.Errorf("an ordinary account's gateways are run from memory, which vm.memfd_noexec=2 forbids: %w", os.NewSyscallError("memfd_create", err))
	}
	return &unreadableProgram{file: os.NewFile(uintptr(fd), name)}, nil
}

// fill makes the copy at the first call that succeeds.
func (p *unreadableProgram) fill() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isFilled {
		return nil
	}
	own, err := os.Open(ownProgram)
	if err != nil {
		return err
	}
	defer own.Close()
	if _, err = io.Copy(io.NewOffsetWriter(p.file, 0), own); err == nil {
		err = p.file.Chmod(0o111)
	}
	p.isFilled = err == nil
	return err
}
