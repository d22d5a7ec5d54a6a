package confine

import "golang.org/x/sys/unix"

// A callTable has one architecture's numbers for the calls that the filter decides.
type callTable struct {
	arch uint32
	// refused are the calls that change a process's confinement, or reach outside it.
	refused []uint32
	// keyrings are the calls on kernel keyrings, which no namespace isolates.
	keyrings                                  []uint32
	clone, unshare, ioctl, socket, socketpair uint32
	// socketcall is zero where there is none.
	socketcall uint32
	// chowns have the owner as their second argument, and fchownat as its third.
	chowns                         []uint32
	fchownat, setgroups, setresuid uint32
	// rename is zero where there is none.
	rename, renameat, renameat2 uint32
}

// Calls since Linux 5.1 have one number on all of these architectures.
var (
	refusedEverywhere = []uint32{
		unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK,
		unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR,
	}
	// absentEverywhere are refused as if the kernel lacked them, so that libraries fall back.
	// A filter cannot see clone3's flags, nor the operations submitted through io_uring.
	absentEverywhere = []uint32{unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER}
)

// tablesOf returns the machine's own table and that of its 32-bit programs, or nil for an unknown machine.
func tablesOf(goarch string) []callTable {
	switch goarch {
	case "amd64":
		const chown, lchown, rename = 92, 94, 82 // which arm64 lacks
		own := ownTable(unix.AUDIT_ARCH_X86_64)
		own.chowns, own.rename = append(own.chowns, chown, lchown), rename
		return []callTable{own, i386Table}
	case "arm64":
		return []callTable{ownTable(unix.AUDIT_ARCH_AARCH64), armTable}
	default:
		return nil
	}
}

func ownTable(arch uint32) callTable {
	return callTable{
		arch: arch,
		refused: []uint32{
			unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_SETNS,
			unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
			unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD,
		},
		keyrings: []uint32{unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY},
		clone:    unix.SYS_CLONE, unshare: unix.SYS_UNSHARE, ioctl: unix.SYS_IOCTL, socket: unix.SYS_SOCKET, socketpair: unix.SYS_SOCKETPAIR,
		chowns: []uint32{unix.SYS_FCHOWN}, fchownat: unix.SYS_FCHOWNAT, setgroups: unix.SYS_SETGROUPS, setresuid: unix.SYS_SETRESUID,
		renameat: unix.SYS_RENAMEAT, renameat2: unix.SYS_RENAMEAT2,
	}
}

// Package unix has only the numbers of the architecture that it is built for. These are in ownTable's order.
var (
	i386Table = callTable{
		arch: unix.AUDIT_ARCH_I386,
		refused: []uint32{
			21, 52, 217, 346,
			342, 357, 336, 374, 103,
			128, 350, 129, 283,
			22, // umount, which only i386 has. It lacks kexec_file_load.
		},
		keyrings: []uint32{288, 286, 287},
		clone:    120, unshare: 310, ioctl: 54, socket: 359, socketpair: 360, socketcall: 102,
		chowns: []uint32{207, 212, 198}, fchownat: 298, setgroups: 206, setresuid: 208,
		rename: 38, renameat: 302, renameat2: 353,
	}
	armTable = callTable{
		arch: unix.AUDIT_ARCH_ARM,
		refused: []uint32{
			21, 52, 218, 375,
			371, 386, 364, 388, 103,
			128, 379, 129, 347, 401,
		},
		keyrings: []uint32{311, 309, 310},
		clone:    120, unshare: 337, ioctl: 54, socket: 281, socketpair: 288,
		chowns: []uint32{207, 212, 198}, fchownat: 325, setgroups: 206, setresuid: 208,
		rename: 38, renameat: 329, renameat2: 382,
	}
)
