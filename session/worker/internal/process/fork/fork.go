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

// syscall.ForkExec has one way to start a child in a cgroup, clone3, and it
// does not serve: v1 lacks it, seccomp filters must refuse it, and it needs the
// worker's account to have the very rights with which a command could leave.
// So this file forks by itself, and the child moves in before its exec. Until
// then it cannot be traced, as the worker cannot.

// The runtime keeps these three linkable for programs that fork.

//go:linkname beforeFork syscall.runtime_BeforeFork
func beforeFork()

//go:linkname afterFork syscall.runtime_AfterFork
func afterFork()

//go:linkname afterForkInChild syscall.runtime_AfterForkInChild
func afterForkInChild()

// A birth is all that the child needs, made ready because it cannot allocate.
type birth struct {
	path, dir *byte
	argv, env []*byte
	stdio     [3]uintptr
	lease     uintptr // a Keeper's end of its socket, or zero for no Keeper
	command   int32   // the PID that a Keeper tells
	doors     []uintptr
	kept      []uintptr // the descriptors to leave open, sorted, and last one past any
	self      byte      // "0", which names the writer
	report    uintptr
	failure   failure
}

// Exec starts a process that passes doors before it runs anything, as the
// leader of a new session. Of attr it heeds Dir, Env and three Files above 2.
// The caller reaps the child, and must call executed, which waits for the exec
// and tells how that went.
func Exec(doors []*os.File, path string, argv []string, attr *syscall.ProcAttr) (pid int, executed func() error, err error) {
	return forkExec(doors, path, argv, attr, 0)
}

func forkExec(doors []*os.File, path string, argv []string, attr *syscall.ProcAttr, lease uintptr) (pid int, executed func() error, err error) {
	b := &birth{stdio: [3]uintptr(attr.Files), lease: lease, self: '0'}
	var errs [4]error
	b.path, errs[0] = syscall.BytePtrFromString(path)
	b.dir, errs[1] = syscall.BytePtrFromString(attr.Dir)
	b.argv, errs[2] = syscall.SlicePtrFromStrings(argv)
	b.env, errs[3] = syscall.SlicePtrFromStrings(attr.Env)
	if err := errors.Join(errs[:]...); err != nil {
		return 0, nil, err
	}
	reports, childEnd, err := os.Pipe()
	if err != nil {
		return 0, nil, err
	}
	defer childEnd.Close()
	for _, door := range doors {
		b.doors = append(b.doors, door.Fd())
	}
	b.report = childEnd.Fd()
	b.kept = append(slices.Clone(b.doors), b.report, 1<<31)
	slices.Sort(b.kept)

	syscall.ForkLock.Lock()
	child, errno := b.fork()
	syscall.ForkLock.Unlock()
	runtime.KeepAlive(doors)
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
	case failure.AtDoor != 0:
		return fmt.Errorf("cannot enter its cgroup: %s", syscall.Errno(failure.Errno).Error())
	default:
		return syscall.Errno(failure.Errno)
	}
}

// A failure is what a child reports in place of its exec.
type failure struct{ AtDoor, Errno uint32 }

// fork returns only in the parent. From beforeFork on, the stack must not
// grow, and the child has no runtime.
//
//go:norace
//go:noinline
func (b *birth) fork() (uintptr, syscall.Errno) {
	beforeFork()
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		afterFork()
		return pid, errno
	}
	if b.lease != 0 {
		errno = b.becomeKeeper()
	} else {
		errno = call(unix.SYS_SETSID, 0, 0, 0)
	}
	afterForkInChild()
	if errno == 0 {
		errno = b.become()
	}
	b.failure.Errno = uint32(errno)
	for {
		_ = call(unix.SYS_WRITE, b.report, uintptr(unsafe.Pointer(&b.failure)), unsafe.Sizeof(b.failure))
		_ = call(unix.SYS_EXIT_GROUP, 127, 0, 0)
	}
}

// become returns only if it fails.
//
//go:norace
//go:nosplit
func (b *birth) become() syscall.Errno {
	for target := range uintptr(len(b.stdio)) {
		if errno := call(unix.SYS_DUP3, b.stdio[target], target, 0); errno != 0 {
			return errno
		}
	}
	// The exec would close these, but a throttled child would hold other commands' pipes until then.
	first := uintptr(len(b.stdio))
	for _, kept := range b.kept {
		_ = call(unix.SYS_CLOSE_RANGE, first, kept-1, 0)
		first = kept + 1
	}
	for _, door := range b.doors {
		if errno := call(unix.SYS_WRITE, door, uintptr(unsafe.Pointer(&b.self)), 1); errno != 0 {
			b.failure.AtDoor = 1
			return errno
		}
	}
	if errno := call(unix.SYS_CHDIR, uintptr(unsafe.Pointer(b.dir)), 0, 0); errno != 0 {
		return errno
	}
	_ = call(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&openfiles.Original)))
	return call(unix.SYS_EXECVE, uintptr(unsafe.Pointer(b.path)), uintptr(unsafe.Pointer(&b.argv[0])), uintptr(unsafe.Pointer(&b.env[0])))
}

//go:norace
//go:nosplit
func call(number, a, b, c uintptr) syscall.Errno {
	_, _, errno := syscall.RawSyscall6(number, a, b, c, 0, 0, 0)
	return errno
}
