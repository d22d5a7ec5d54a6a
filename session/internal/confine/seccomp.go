package confine

import (
	"errors"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The filter is assembled here: the libraries for it build tables of every
// system call at start-up, in every worker, for a program of a hundred words.

// refused are the calls that change what confines a process, or reach past it.
var refused = []uint32{
	unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_SETNS,
	unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK,
	unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR,
	unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
	unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD,
}

// absent are refused as if the kernel lacked them, so that libraries fall back.
// A filter cannot see clone3's flags, nor what is done through a ring; and
// keyrings belong to no namespace.
var absent = []uint32{
	unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
	unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
}

const namespaceFlags = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
	unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET

// Offsets in struct seccomp_data. An argument's is that of its low half, on a little-endian machine.
const (
	callOffset      = 0
	archOffset      = 4
	argument0Offset = 16
	argument1Offset = 24
)

// foreignCalls starts the numbers of x32, a second table under x86-64's name.
const foreignCalls = 0x40000000

type program []unix.SockFilter

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func answer(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

func fail(errno unix.Errno) unix.SockFilter { return answer(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

// when runs body if the loaded word passes the test, and skips it otherwise.
func when(test uint16, value uint32, body ...unix.SockFilter) program {
	return append(program{{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: uint8(len(body))}}, body...)
}

// byArgument decides a call by one argument: by the first rule that passes, or else by otherwise.
func byArgument(call, offset uint32, otherwise unix.SockFilter, rules ...program) program {
	body := program{load(offset)}
	for _, rule := range rules {
		body = append(body, rule...)
	}
	return when(unix.BPF_JEQ, call, append(body, otherwise)...)
}

func filter(arch uint32) program {
	allow := answer(unix.SECCOMP_RET_ALLOW)
	p := program{
		load(archOffset),
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: arch, Jt: 1},
		answer(unix.SECCOMP_RET_KILL_PROCESS), // another table's numbers mean other calls
		load(callOffset),
	}
	p = append(p, when(unix.BPF_JGE, foreignCalls, fail(unix.ENOSYS))...)
	for _, call := range refused {
		p = append(p, when(unix.BPF_JEQ, call, fail(unix.EPERM))...)
	}
	for _, call := range absent {
		p = append(p, when(unix.BPF_JEQ, call, fail(unix.ENOSYS))...)
	}
	p = append(p, byArgument(unix.SYS_CLONE, argument0Offset, allow, when(unix.BPF_JSET, namespaceFlags, fail(unix.EPERM)))...)
	p = append(p, byArgument(unix.SYS_UNSHARE, argument0Offset, allow, when(unix.BPF_JSET, namespaceFlags|unix.CLONE_NEWTIME, fail(unix.EPERM)))...)
	// These two type into a terminal, which may be one outside.
	p = append(p, byArgument(unix.SYS_IOCTL, argument1Offset, allow,
		when(unix.BPF_JEQ, unix.TIOCSTI, fail(unix.EPERM)), when(unix.BPF_JEQ, unix.TIOCLINUX, fail(unix.EPERM)))...)
	// Other families, such as vsock, pay no heed to network namespaces.
	var families []program
	for _, family := range []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK} {
		families = append(families, when(unix.BPF_JEQ, family, allow))
	}
	p = append(p, byArgument(unix.SYS_SOCKET, argument0Offset, fail(unix.EAFNOSUPPORT), families...)...)
	p = append(p, byArgument(unix.SYS_SOCKETPAIR, argument0Offset, fail(unix.EAFNOSUPPORT), families...)...)
	return append(p, allow)
}

// The threads that installFilter can filter.
const (
	thisThread  = 0
	everyThread = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
)

// installFilter takes no no_new_privs when it has CAP_SYS_ADMIN, and so sudo still works.
func installFilter(threads uintptr) error {
	arch, known := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if !known {
		return errors.New("there is no seccomp filter for " + runtime.GOARCH)
	}
	p := filter(arch)
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, threads,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(p)), Filter: &p[0]})))
	if errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	return nil
}
