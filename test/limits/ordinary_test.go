//go:build linux

package limits

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const i386Base, i386Headers = 0x8048000, 52 + 32

// i386Data is the address of an i386Program's data.
const i386Data = i386Base + i386Headers + 33

// i386Program returns an executable that makes one system call, and exits with its errno or 0.
func i386Program(t testing.TB, call, first, second uint32, data string) string {
	le := binary.LittleEndian
	code := le.AppendUint32([]byte{0xb8}, call)        // mov eax, call
	code = le.AppendUint32(append(code, 0xbb), first)  // mov ebx, first
	code = le.AppendUint32(append(code, 0xb9), second) // mov ecx, second
	code = append(code,
		0x31, 0xd2, 0xcd, 0x80, // xor edx, edx; int 0x80
		0x31, 0xdb, 0xf7, 0xd8, 0x0f, 0x49, 0xd8, // xor ebx, ebx; neg eax; cmovns ebx, eax
		0xb8, 1, 0, 0, 0, 0xcd, 0x80) // exit(ebx)
	require.Len(t, code, i386Data-i386Base-i386Headers)
	code = append(code, data...)
	size := uint32(i386Headers + len(code))
	program, err := binary.Append(nil, le, struct {
		File    elf.Header32
		Segment elf.Prog32
	}{
		elf.Header32{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', 1, 1, 1}, Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_386), Version: 1,
			Entry: i386Base + i386Headers, Phoff: 52, Ehsize: 52, Phentsize: 32, Phnum: 1,
		},
		elf.Prog32{Type: uint32(elf.PT_LOAD), Vaddr: i386Base, Filesz: size, Memsz: size, Flags: uint32(elf.PF_R | elf.PF_X), Align: 4096},
	})
	require.NoError(t, err)
	return string(append(program, code...))
}

func TestA32BitProgramRunsUnderTheSameFilter(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the programs are i386's")
	}
	const getpid, socketcall, setns, socket = 20, 102, 346, 359
	onEachMachine(t, func(m machine) {
		want := ""
		for i, c := range []struct {
			call, first, second uint32
			errno               unix.Errno
		}{
			{getpid, 0, 0, 0},
			{socket, unix.AF_UNIX, unix.SOCK_STREAM, 0},
			{setns, ^uint32(0), 0, unix.EPERM}, // EBADF without the filter
			{socketcall, 1, 0, unix.ENOSYS},    // socket, which is EFAULT without it
			{socketcall, 4, 0, unix.EFAULT},    // listen
		} {
			m.save(fmt.Sprint("/srv/programs/", i), i386Program(m, c.call, c.first, c.second, ""))
			want += fmt.Sprintln(int(c.errno))
		}
		require.Equal(m, want, m.open(fmt.Sprintf(readOnlyRoot, `"isolate_sockets":true`)).Sh(m, `for p in /srv/programs/*; do $p; echo $?; done`))
	})
}

// ownCgroup is a shell function that finds a controller's directory as Java does: the first
// mount of its hierarchy in mountinfo, and in that the path from /proc/self/cgroup.
const ownCgroup = `own() {
	path=$(grep -E "[:,]$1[:,]" /proc/self/cgroup) && kind="cgroup .*,$1(,|\$)" || { path=$(grep ^0:: /proc/self/cgroup); kind="cgroup2 "; }
	set -- $(grep -E " - $kind" /proc/self/mountinfo); path=${path#*:*:}; echo "$5/${path#"$4"}"
}
`

func TestAConfinedCommandCanReadItsLimitsAndNotChangeThem(t *testing.T) {
	for _, setting := range settings[1:] {
		t.Run(setting.name, func(t *testing.T) {
			s, _ := setting.open(t, `"memory_bytes":268435456,"cpu_millicores":1500`)
			require.Equal(t, "268435456\n150000\n", s.Sh(t, ownCgroup+`test -s /sys/devices/system/cpu/online && test ! -e /sys/class &&
				cd $(own memory) && cat $(ls memory.max memory.limit_in_bytes) && ! mkdir new && ! (echo $$ >../../cgroup.procs) &&
				cd $(own cpu) && cut -d' ' -f1 $(ls cpu.max cpu.cfs_quota_us)`))
		})
	}
}
