package fork

import (
	"encoding/binary"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Keeper leads the session of a command on a terminal. When a session's leader exits, the kernel sends SIGHUP to the foreground group.
// If the command were the leader, that would kill its filters before they had written their output.
//
// It is a fork of this process that runs no Go code, blocks every signal, and has only its end of socket open.
// It exits when the other end closes.
type Keeper struct {
	// Session is its PID.
	Session int
	socket  *os.File
}

// Close makes the Keeper exit, as does the exit of this process. It does nothing if k is nil.
func (k *Keeper) Close() {
	if k != nil {
		_ = k.socket.Close()
	}
}

// ExecOnTerminal is Exec for a command whose first file is its controlling terminal. The command
// leads the foreground group of a Keeper's session. Both are children of this process.
func ExecOnTerminal(joinFiles []*os.File, path string, argv []string, attr *syscall.ProcAttr) (pid int, _ *Keeper, executed func() error, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, nil, err
	}
	k := &Keeper{socket: os.NewFile(uintptr(ends[0]), "keeper")}
	k.Session, executed, err = forkExec(joinFiles, path, argv, attr, uintptr(ends[1]))
	_ = unix.Close(ends[1])
	if err != nil {
		k.Close()
		return 0, nil, nil, err
	}
	var command int32
	if binary.Read(k.socket, binary.NativeEndian, &command) != nil {
		return k.Session, k, executed, nil // the command was not forked, and executed returns why
	}
	return int(command), k, executed, nil
}

// becomeKeeper turns this child into the Keeper, and forks the command. It returns only in the command, or on failure.
// Signals must be blocked, or the kernel would not let the command take the foreground.
//
//go:norace
//go:nosplit
func (e *execArgs) becomeKeeper() syscall.Errno {
	if errno := call(unix.SYS_SETSID, 0, 0, 0); errno != 0 {
		return errno
	}
	if errno := call(unix.SYS_IOCTL, e.stdio[0], unix.TIOCSCTTY, 0); errno != 0 {
		return errno
	}
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, unix.CLONE_PARENT|uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if errno != 0 {
		return errno
	}
	if pid == 0 {
		pid, _, _ = syscall.RawSyscall6(unix.SYS_GETPID, 0, 0, 0, 0, 0, 0)
		e.command = int32(pid)
		if errno := call(unix.SYS_SETPGID, 0, 0, 0); errno != 0 {
			return errno
		}
		_ = call(unix.SYS_CLOSE, e.socket, 0, 0)
		return call(unix.SYS_IOCTL, e.stdio[0], unix.TIOCSPGRP, uintptr(unsafe.Pointer(&e.command)))
	}
	e.command = int32(pid)
	_ = call(unix.SYS_DUP3, e.socket, 0, 0)
	if call(unix.SYS_CLOSE_RANGE, 1, 1<<31, 0) != 0 { // before Linux 5.9
		for fd := uintptr(1); fd < 1<<16; fd++ {
			_ = call(unix.SYS_CLOSE, fd, 0, 0)
		}
	}
	_ = call(unix.SYS_WRITE, 0, uintptr(unsafe.Pointer(&e.command)), unsafe.Sizeof(e.command))
	_ = call(unix.SYS_READ, 0, uintptr(unsafe.Pointer(&e.command)), 1)
	for {
		_ = call(unix.SYS_EXIT_GROUP, 0, 0, 0)
	}
}
