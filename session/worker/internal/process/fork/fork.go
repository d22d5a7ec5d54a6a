// Package fork starts commands in ways that package syscall cannot: inside a cgroup, or on a terminal whose session they do not lead.
package fork

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"a13n-sandbox/session/worker/internal/process/fork/openfiles"
)

// syscall.ForkExec can start a child in a cgroup only with clone3, which cannot be used here. It does not support
// cgroup v1, the seccomp filter must refuse it, and it needs the worker's account to have write access to
// cgroups, with which a command could leave its own. So this file forks by itself, and the child joins the cgroup
// before its exec. Until that exec the child cannot be traced, since it inherits the worker's ForbidInspection.

// The runtime keeps these three linkable for programs that fork.

//go:linkname beforeFork syscall.runtime_BeforeFork
func beforeFork()

//go:linkname afterFork syscall.runtime_AfterFork
func afterFork()

//go:linkname afterForkInChild syscall.runtime_AfterForkInChild
func afterForkInChild()

// An execArgs holds all that the child needs between fork and exec. It is prepared in advance, since the child cannot allocate.
type execArgs struct {
	path, dir *byte
	argv, env []*byte
	stdio     [3]uintptr
	socket    uintptr // the Keeper's end of its socket, or zero for no Keeper
	command   int32   // the command's PID, which a Keeper sends over its socket
	joinFiles []uintptr
	kept      []uintptr // the descriptors to leave open, sorted, and then a number above all descriptors
	self      byte      // "0", which in a cgroup's join file means the writing process
	report    uintptr
	failure   failure
}

// Exec starts a process as the leader of a new session. Before its exec the process joins a cgroup, by writing to each of joinFiles.
// Of attr, Exec uses only Dir, Env and Files, which must be three descriptors above 2.
// The caller reaps the child, and must call executed, which waits for the exec and returns its error.
func Exec(joinFiles []*os.File, path string, argv []string, attr *syscall.ProcAttr) (pid int, executed func() error, err error) {
	return forkExec(joinFiles, path, argv, attr, 0)
}

func forkExec(joinFiles []*os.File, path string, argv []string, attr *syscall.ProcAttr, socket uintptr) (pid int, executed func() error, err error) {
	e := &execArgs{stdio: [3]uintptr(attr.Files), socket: socket, self: '0'}
	var errs [4]error
	e.path, errs[0] = syscall.BytePtrFromString(path)
	e.dir, errs[1] = syscall.BytePtrFromString(attr.Dir)
	e.argv, errs[2] = syscall.SlicePtrFromStrings(argv)
	e.env, errs[3] = syscall.SlicePtrFromStrings(attr.Env)
	if err := errors.Join(errs[:]...); err != nil {
		return 0, nil, err
	}
	reports, childEnd, err := os.Pipe()
	if err != nil {
		return 0, nil, err
	}
	defer childEnd.Close()
	for _, joinFile := range joinFiles {
		e.joinFiles = append(e.joinFiles, joinFile.Fd())
	}
	e.report = childEnd.Fd()
	e.kept = append(slices.Clone(e.joinFiles), e.report, 1<<31)
	slices.Sort(e.kept)

	syscall.ForkLock.Lock()
	child, errno := e.fork()
	syscall.ForkLock.Unlock()
	runtime.KeepAlive(joinFiles)
	if errno != 0 {
		_ = reports.Close()
		return 0, nil, errno
	}
	return int(child), func() error { return readReport(reports) }, nil
}

func readReport(reports *os.File) error {
	defer reports.Close()
	var failure failure
	switch err := binary.Read(reports, binary.NativeEndian, &failure); {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return err
	case failure.InCgroupJoin != 0:
		return fmt.Errorf("cannot enter its cgroup: %s", syscall.Errno(failure.Errno).Error())
	default:
		return syscall.Errno(failure.Errno)
	}
}

// A failure is what a child writes to the report pipe if it cannot exec.
type failure struct{ InCgroupJoin, Errno uint32 }

// fork returns only in the parent. From beforeFork on, the stack must not
// grow, and the child has no runtime.
//
//go:norace
//go:noinline
func (e *execArgs) fork() (uintptr, syscall.Errno) {
	beforeFork()
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		afterFork()
		return pid, errno
	}
	if e.socket != 0 {
		errno = e.becomeKeeper()
	} else {
		errno = call(unix.SYS_SETSID, 0, 0, 0)
	}
	afterForkInChild()
	if errno == 0 {
		errno = e.exec()
	}
	e.failure.Errno = uint32(errno)
	for {
		_ = call(unix.SYS_WRITE, e.report, uintptr(unsafe.Pointer(&e.failure)), unsafe.Sizeof(e.failure))
		_ = call(unix.SYS_EXIT_GROUP, 127, 0, 0)
	}
}

// exec sets up the child's descriptors, cgroup and directory, and executes the command. It returns only if it fails.
//
//go:norace
//go:nosplit
func (e *execArgs) exec() syscall.Errno {
	for target := range uintptr(len(e.stdio)) {
		if errno := call(unix.SYS_DUP3, e.stdio[target], target, 0); errno != 0 {
			return errno
		}
	}
	// Close the other descriptors now rather than at the exec: the cgroup may
	// throttle the child, which would hold other commands' pipes open meanwhile.
	first := uintptr(len(e.stdio))
	for _, kept := range e.kept {
		_ = call(unix.SYS_CLOSE_RANGE, first, kept-1, 0)
		first = kept + 1
	}
	for _, joinFile := range e.joinFiles {
		if errno := call(unix.SYS_WRITE, joinFile, uintptr(unsafe.Pointer(&e.self)), 1); errno != 0 {
			e.failure.InCgroupJoin = 1
			return errno
		}
	}
	if errno := call(unix.SYS_CHDIR, uintptr(unsafe.Pointer(e.dir)), 0, 0); errno != 0 {
		return errno
	}
	_ = call(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&openfiles.Original)))
	return call(unix.SYS_EXECVE, uintptr(unsafe.Pointer(e.path)), uintptr(unsafe.Pointer(&e.argv[0])), uintptr(unsafe.Pointer(&e.env[0])))
}

//go:norace
//go:nosplit
func call(number, a, b, c uintptr) syscall.Errno {
	_, _, errno := syscall.RawSyscall6(number, a, b, c, 0, 0, 0)
	return errno
}
