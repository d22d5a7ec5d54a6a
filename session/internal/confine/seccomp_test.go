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
	return verdictOf(t, nil, arch, call, first, second)
}

func verdictOf(t *testing.T, more []ruleSet, arch, call uint32, arguments ...uint32) uint32 {
	t.Helper()
	goarch := "amd64"
	if arch == unix.AUDIT_ARCH_ARM {
		goarch = "arm64"
	}
	return interpret(t, filter(tablesOf(goarch), more...), arch, call, arguments...)
}

func interpret(t *testing.T, p program, arch, call uint32, arguments ...uint32) uint32 {
	t.Helper()
	var instructions []bpf.Instruction
	for _, step := range p {
		instructions = append(instructions, bpf.RawInstruction{Op: step.Code, Jt: step.Jt, Jf: step.Jf, K: step.K}.Disassemble())
	}
	machine, err := bpf.NewVM(instructions)
	require.NoError(t, err)
	// struct seccomp_data, in the interpreter's byte order. The high halves are set, since the kernel ignores them.
	words := []uint32{call, arch, 0, 0}
	for _, argument := range arguments {
		words = append(words, argument, ^uint32(0))
	}
	var data []byte
	for _, word := range words {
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

func TestWithASingleIDOwnersAreFeignedAndAccountsAreNot(t *testing.T) {
	const feigned, same = unix.SECCOMP_RET_ERRNO, unchangedID
	for _, table := range append(tablesOf("amd64"), armTable) {
		for name, c := range map[string]struct {
			call      uint32
			arguments []uint32
			want      uint32
		}{
			"another owner":      {table.chowns[0], []uint32{3, 100, same}, feigned},
			"another group":      {table.fchownat, []uint32{3, 7, 0, 50}, feigned},
			"root":               {table.fchownat, []uint32{3, 7, 0, same}, allowed},
			"groups":             {table.setgroups, []uint32{1, 7}, feigned},
			"sudo's own reading": {table.setresuid, []uint32{same, 1, same}, feigned},
			"that ID for good":   {table.setresuid, []uint32{1, 1, 1}, allowed},
			"another account":    {table.setresuid, []uint32{same, 1000, same}, allowed},
			"mount":              {table.refused[0], nil, denied},
		} {
			assert.Equal(t, c.want, verdictOf(t, []ruleSet{callTable.feignOwners}, table.arch, c.call, c.arguments...), "%s on %#x", name, table.arch)
		}
	}
}

func TestTheKernelAppliesTheFilter(t *testing.T) {
	require.NoError(t, TryFilter())
	require.ErrorIs(t, underFilter(func() error { return unix.Setns(-1, 0) }), unix.EPERM)
	require.NoError(t, underFilter(func() error { return unix.Access("/", unix.F_OK) }))
}
