package confine

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The filter is assembled here: the libraries for it build tables of every
// system call at start-up, in every worker, for a program of two hundred words.

const namespaceFlags = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
	unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET

// Offsets in struct seccomp_data. An argument's is that of its low half, on a little-endian machine.
const (
	callOffset      = 0
	archOffset      = 4
	argument0Offset = 16
	argument1Offset = 24
	argument2Offset = 32
	argument3Offset = 40
)

// foreignCalls is the first call number of the x32 ABI, which seccomp reports under the architecture x86-64.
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

// unless runs body if the loaded word is not value, and skips it otherwise.
func unless(value uint32, body ...unix.SockFilter) program {
	return append(program{{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jt: uint8(len(body))}}, body...)
}

// byArgument decides a call by one argument: by the first rule that passes, or else by otherwise.
func byArgument(call, offset uint32, otherwise unix.SockFilter, rules ...program) program {
	body := program{load(offset)}
	for _, rule := range rules {
		body = append(body, rule...)
	}
	return when(unix.BPF_JEQ, call, append(body, otherwise)...)
}

// A ruleSet decides some calls. It starts with the call's number loaded, and leaves that loaded for the calls that it does not decide.
type ruleSet func(callTable) program

// filter applies the same rules to each of tables: the restrictions, and then more.
func filter(tables []callTable, more ...ruleSet) program {
	p := program{load(archOffset)}
	for _, table := range tables {
		body := append(program{load(callOffset)}, table.restrictions()...)
		for _, rules := range more {
			body = append(body, rules(table)...)
		}
		p = append(p, when(unix.BPF_JEQ, table.arch, append(body, answer(unix.SECCOMP_RET_ALLOW))...)...)
	}
	return append(p, answer(unix.SECCOMP_RET_KILL_PROCESS)) // an unknown architecture numbers its calls differently
}

func (t callTable) restrictions() program {
	allow := answer(unix.SECCOMP_RET_ALLOW)
	p := when(unix.BPF_JGE, foreignCalls, fail(unix.ENOSYS))
	for _, call := range slices.Concat(t.refused, refusedEverywhere) {
		p = append(p, when(unix.BPF_JEQ, call, fail(unix.EPERM))...)
	}
	for _, call := range slices.Concat(t.keyrings, absentEverywhere) {
		p = append(p, when(unix.BPF_JEQ, call, fail(unix.ENOSYS))...)
	}
	p = append(p, byArgument(t.clone, argument0Offset, allow, when(unix.BPF_JSET, namespaceFlags, fail(unix.EPERM)))...)
	p = append(p, byArgument(t.unshare, argument0Offset, allow, when(unix.BPF_JSET, namespaceFlags|unix.CLONE_NEWTIME, fail(unix.EPERM)))...)
	// These two ioctls inject input into a terminal, which may be outside the Session.
	p = append(p, byArgument(t.ioctl, argument1Offset, allow,
		when(unix.BPF_JEQ, unix.TIOCSTI, fail(unix.EPERM)), when(unix.BPF_JEQ, unix.TIOCLINUX, fail(unix.EPERM)))...)
	// Other families, such as vsock, are not isolated by network namespaces.
	var families []program
	for _, family := range []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK} {
		families = append(families, when(unix.BPF_JEQ, family, allow))
	}
	p = append(p, byArgument(t.socket, argument0Offset, fail(unix.EAFNOSUPPORT), families...)...)
	p = append(p, byArgument(t.socketpair, argument0Offset, fail(unix.EAFNOSUPPORT), families...)...)
	if t.socketcall != 0 {
		// socketcall has its arguments in memory, where a filter cannot see the family.
		const makeSocket, makePair = 1, 8
		p = append(p, byArgument(t.socketcall, argument0Offset, allow,
			when(unix.BPF_JEQ, makeSocket, fail(unix.ENOSYS)), when(unix.BPF_JEQ, makePair, fail(unix.ENOSYS)))...)
	}
	return p
}

// The threads that installFilter can filter.
const (
	thisThread  = 0
	everyThread = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
)

// installFilter does not set no_new_privs, which a caller with CAP_SYS_ADMIN does not need, so sudo still works.
// It returns a listener if flags ask for one.
func installFilter(flags uintptr, more ...ruleSet) (listener uintptr, _ error) {
	tables := tablesOf(runtime.GOARCH)
	if tables == nil {
		return 0, errors.New("there is no seccomp filter for " + runtime.GOARCH)
	}
	return filter(tables, more...).install(flags)
}

func (p program) install(flags uintptr) (listener uintptr, _ error) {
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(p)), Filter: &p[0]})))
	if errno != 0 {
		return 0, os.NewSyscallError("seccomp", errno)
	}
	return listener, nil
}
