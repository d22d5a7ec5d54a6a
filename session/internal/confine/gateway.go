package confine

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"a13n-sandbox/identity"
)

// nobody is the UID and the GID of gateways.
const nobody = 65534

// GatewayAccount returns the argument for EnterGateway. It is zero for an ordinary user, and in a user namespace that lacks nobody.
func GatewayAccount() (uint32, error) {
	if os.Geteuid() != 0 || !identity.CanJoinGroups() || (&identity.Account{UID: nobody, GID: nobody}).FitNamespace() != nil {
		return 0, nil
	}
	if err := identity.CheckSwitch(); err != nil {
		return 0, fmt.Errorf("a gateway must not run as root, but %w", err)
	}
	return nobody, nil
}

// PrepareGateway sets the attributes with which a gateway is born able to call EnterGateway.
func PrepareGateway(attr *syscall.SysProcAttr) {
	if os.Geteuid() != 0 {
		attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_SETPCAP}
	}
}

// EnterGateway leaves every thread of this process an empty root, no capability, and only the calls of gatewayFilter.
// Unless account is zero, that becomes its UID and its GID.
func EnterGateway(account uint32) error {
	return onSpareThread(func() error {
		// With cgo, package identity finds the other threads in /proc. So this thread keeps the old root, until it ends.
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		entered := make(chan error)
		go func() { entered <- enterEmptyRoot() }()
		if err := cmp.Or(<-entered, identity.Bound(0)); err != nil {
			return err
		}
		if account != 0 {
			if err := cmp.Or(identity.JoinGroups(nil), identity.Become(account, account, nil)); err != nil {
				return err
			}
		}
		if err := cmp.Or(identity.Limit(0), identity.ForbidInspection()); err != nil {
			return err
		}
		// The filter takes no_new_privs along to the other threads.
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return os.NewSyscallError("prctl(PR_SET_NO_NEW_PRIVS)", err)
		}
		_, err := gatewayFilter(tablesOf(runtime.GOARCH)[0].arch, os.Getpid()).install(everyThread)
		return err
	})
}

// enterEmptyRoot takes a read-only file system that is mounted nowhere, so ".." leads nowhere either.
func enterEmptyRoot() error {
	root, err := newFilesystem("tmpfs", unix.MOUNT_ATTR_RDONLY, "mode", "555")
	if err != nil {
		return err
	}
	defer unix.Close(root)
	if err := unix.Fchdir(root); err != nil {
		return os.NewSyscallError("fchdir", err)
	}
	return os.NewSyscallError("chroot", unix.Chroot("."))
}

// gatewayCalls are allowed with any arguments. x86-64 and arm64 have them all.
var gatewayCalls = []uint32{
	// Descriptors that it has, and sockets. It can open no file, and listen on no port.
	unix.SYS_READ, unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_CLOSE, unix.SYS_SPLICE, unix.SYS_PIPE2,
	unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_CTL, unix.SYS_EVENTFD2,
	unix.SYS_ACCEPT4, unix.SYS_CONNECT, unix.SYS_BIND, unix.SYS_SHUTDOWN,
	unix.SYS_RECVFROM, unix.SYS_SENDTO, unix.SYS_RECVMSG, unix.SYS_SENDMSG,
	unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME, unix.SYS_GETSOCKOPT, unix.SYS_SETSOCKOPT,
	// The Go runtime.
	unix.SYS_FUTEX, unix.SYS_NANOSLEEP, unix.SYS_SCHED_YIELD, unix.SYS_SCHED_GETAFFINITY, unix.SYS_MUNMAP, unix.SYS_MADVISE,
	unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_SIGALTSTACK, unix.SYS_RESTART_SYSCALL,
	unix.SYS_GETPID, unix.SYS_GETTID, unix.SYS_CLOCK_GETTIME, unix.SYS_GETRANDOM, unix.SYS_EXIT, unix.SYS_EXIT_GROUP,
	// glibc, which a build with the race detector links.
	unix.SYS_BRK, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_RSEQ, unix.SYS_SET_ROBUST_LIST,
}

// gatewayFilter fails every other call as if the kernel lacked it, so that glibc falls back from clone3 to clone.
func gatewayFilter(arch uint32, pid int) program {
	allow, refuse := answer(unix.SECCOMP_RET_ALLOW), fail(unix.EPERM)
	anyOf := func(values ...uint32) (p program) {
		for _, value := range values {
			p = append(p, when(unix.BPF_JEQ, value, allow)...)
		}
		return p
	}
	notExecutable := when(unix.BPF_JSET, unix.PROT_EXEC, refuse)
	// With the default protocol and one of the three lowest types, a socket is TCP, UDP or for reading routes. A raw one takes a capability.
	const rarerTypes = 0xc
	return slices.Concat(
		program{load(archOffset)}, unless(arch, answer(unix.SECCOMP_RET_KILL_PROCESS)), program{load(callOffset)},
		anyOf(gatewayCalls...),
		byArgument(unix.SYS_SOCKET, argument2Offset, refuse, unless(0, refuse),
			program{load(argument1Offset)}, when(unix.BPF_JSET, rarerTypes, refuse),
			program{load(argument0Offset)}, anyOf(unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)),
		byArgument(unix.SYS_FCNTL, argument1Offset, refuse, anyOf(unix.F_GETFL, unix.F_SETFL, unix.F_DUPFD_CLOEXEC, unix.F_SETPIPE_SZ)),
		byArgument(unix.SYS_MMAP, argument2Offset, allow, notExecutable),
		byArgument(unix.SYS_MPROTECT, argument2Offset, allow, notExecutable),
		byArgument(unix.SYS_CLONE, argument0Offset, refuse, when(unix.BPF_JSET, namespaceFlags, refuse), when(unix.BPF_JSET, unix.CLONE_THREAD, allow)),
		byArgument(unix.SYS_TGKILL, argument0Offset, refuse, anyOf(uint32(pid))),
		program{fail(unix.ENOSYS)},
	)
}
