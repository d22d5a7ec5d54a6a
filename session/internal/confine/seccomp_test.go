package confine

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	ownArch  = unix.AUDIT_ARCH_X86_64
	allowed  = unix.SECCOMP_RET_ALLOW
	denied   = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	unknown  = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	noFamily = unix.SECCOMP_RET_ERRNO | uint32(unix.EAFNOSUPPORT)
)

// verdict runs the filter in an interpreter, so that no call is really made.
func verdict(t *testing.T, arch, call, first, second uint32) uint32 {
	t.Helper()
	goarch := "amd64"
	if arch == unix.AUDIT_ARCH_ARM {
		goarch = "arm64"
	}
	var instructions []bpf.Instruction
	for _, step := range filter(tablesOf(goarch)) {
		instructions = append(instructions, bpf.RawInstruction{Op: step.Code, Jt: step.Jt, Jf: step.Jf, K: step.K}.Disassemble())
	}
	machine, err := bpf.NewVM(instructions)
	require.NoError(t, err)
	// struct seccomp_data, in the interpreter's byte order. The high halves are set, since the kernel ignores them.
	var data []byte
	for _, word := range []uint32{call, arch, 0, 0, first, ^uint32(0), second, ^uint32(0)} {
		data = binary.BigEndian.AppendUint32(data, word)
	}
	action, err := machine.Run(data)
	require.NoError(t, err)
	return uint32(action)
}

func TestTheFiltersVerdicts(t *testing.T) {
	const thread = unix.CLONE_VM | unix.CLONE_FS | unix.CLONE_FILES | unix.CLONE_SIGHAND | unix.CLONE_THREAD
	for name, c := range map[string]struct{ call, first, second, want uint32 }{
		"read":              {unix.SYS_READ, 0, 0, allowed},
		"mount":             {unix.SYS_MOUNT, 0, 0, denied},
		"umount":            {unix.SYS_UMOUNT2, 0, 0, denied},
		"mount_setattr":     {unix.SYS_MOUNT_SETATTR, 0, 0, denied},
		"setns":             {unix.SYS_SETNS, 0, 0, denied},
		"open by handle":    {unix.SYS_OPEN_BY_HANDLE_AT, 0, 0, denied},
		"clone3":            {unix.SYS_CLONE3, 0, 0, unknown},
		"io_uring":          {unix.SYS_IO_URING_SETUP, 0, 0, unknown},
		"keyctl":            {unix.SYS_KEYCTL, 0, 0, unknown},
		"x32":               {foreignCalls | unix.SYS_READ, 0, 0, unknown},
		"fork":              {unix.SYS_CLONE, uint32(unix.SIGCHLD), 0, allowed},
		"a thread":          {unix.SYS_CLONE, thread, 0, allowed},
		"a user namespace":  {unix.SYS_CLONE, unix.CLONE_NEWUSER | uint32(unix.SIGCHLD), 0, denied},
		"unshare files":     {unix.SYS_UNSHARE, unix.CLONE_FILES, 0, allowed},
		"unshare mounts":    {unix.SYS_UNSHARE, unix.CLONE_NEWNS, 0, denied},
		"unshare time":      {unix.SYS_UNSHARE, unix.CLONE_NEWTIME, 0, denied},
		"a terminal's size": {unix.SYS_IOCTL, unix.TIOCSTI, unix.TIOCGWINSZ, allowed},
		"typing":            {unix.SYS_IOCTL, 0, unix.TIOCSTI, denied},
		"pasting":           {unix.SYS_IOCTL, 0, unix.TIOCLINUX, denied},
		"an IPv6 socket":    {unix.SYS_SOCKET, unix.AF_INET6, 0, allowed},
		"a Unix pair":       {unix.SYS_SOCKETPAIR, unix.AF_UNIX, 0, allowed},
		"vsock":             {unix.SYS_SOCKET, unix.AF_VSOCK, 0, noFamily},
		"a TIPC pair":       {unix.SYS_SOCKETPAIR, unix.AF_TIPC, 0, noFamily},
	} {
		assert.Equal(t, c.want, verdict(t, ownArch, c.call, c.first, c.second), name)
	}
	assert.EqualValues(t, uint32(unix.SECCOMP_RET_KILL_PROCESS), verdict(t, unix.AUDIT_ARCH_MIPS, unix.SYS_READ, 0, 0))
}

func TestTheKernelAppliesTheFilter(t *testing.T) {
	require.NoError(t, TryFilter())
	require.ErrorIs(t, underFilter(func() error { return unix.Setns(-1, 0) }), unix.EPERM)
	require.NoError(t, underFilter(func() error { return unix.Access("/", unix.F_OK) }))
}
