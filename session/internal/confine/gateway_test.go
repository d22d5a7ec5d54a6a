package confine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

func TestAGatewayCanDialAndDoLittleElse(t *testing.T) {
	const pid = 42
	of := func(call uint32, arguments ...uint32) uint32 {
		return interpret(t, gatewayFilter(ownArch, pid), ownArch, call, append(arguments, 0, 0, 0)...)
	}
	const stream = unix.SOCK_STREAM | unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC
	for name, c := range map[string]struct{ got, want uint32 }{
		"TCP":                    {of(unix.SYS_SOCKET, unix.AF_INET6, stream), allowed},
		"routes":                 {of(unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE), allowed},
		"a thread":               {of(unix.SYS_CLONE, unix.CLONE_VM|unix.CLONE_THREAD), allowed},
		"a signal to itself":     {of(unix.SYS_TGKILL, pid), allowed},
		"memory":                 {of(unix.SYS_MMAP, 0, 1, unix.PROT_READ|unix.PROT_WRITE), allowed},
		"a Unix socket":          {of(unix.SYS_SOCKET, unix.AF_UNIX, stream), denied},
		"SCTP by its number":     {of(unix.SYS_SOCKET, unix.AF_INET, stream, unix.IPPROTO_SCTP), denied},
		"SCTP by its type":       {of(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_SEQPACKET), denied},
		"nftables":               {of(unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_NETFILTER), denied},
		"a process":              {of(unix.SYS_CLONE, uint32(unix.SIGCHLD)), denied},
		"a namespace":            {of(unix.SYS_CLONE, unix.CLONE_THREAD|unix.CLONE_NEWNET), denied},
		"a signal to another":    {of(unix.SYS_TGKILL, pid+1), denied},
		"SIGIO to another":       {of(unix.SYS_FCNTL, 3, unix.F_SETOWN), denied},
		"new code":               {of(unix.SYS_MMAP, 0, 1, unix.PROT_READ|unix.PROT_EXEC), denied},
		"data that becomes code": {of(unix.SYS_MPROTECT, 0, 1, unix.PROT_EXEC), denied},
		"x32":                    {of(foreignCalls | unix.SYS_READ), unknown},
	} {
		assert.Equal(t, c.want, c.got, name)
	}
	for _, call := range []uint32{unix.SYS_OPENAT, unix.SYS_EXECVE, unix.SYS_KILL, unix.SYS_PTRACE, unix.SYS_LISTEN, unix.SYS_IOCTL, unix.SYS_PRCTL, unix.SYS_CLONE3} {
		assert.Equal(t, unknown, of(call), "call %d", call)
	}
	assert.EqualValues(t, unix.SECCOMP_RET_KILL_PROCESS, interpret(t, gatewayFilter(ownArch, pid), unix.AUDIT_ARCH_I386, unix.SYS_READ))
}
