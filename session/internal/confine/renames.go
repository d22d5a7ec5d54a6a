package confine

import (
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// reportRenames returns the rules that block each rename until the filter's listener has answered.
func (t callTable) reportRenames() (p program) {
	for _, call := range []uint32{t.rename, t.renameat, t.renameat2} {
		if call != 0 {
			p = append(p, when(unix.BPF_JEQ, call, answer(unix.SECCOMP_RET_USER_NOTIF))...)
		}
	}
	return p
}

// installReportingFilter is installFilter with a listener for renames. If the kernel refuses a listener, it installs the filter without
// one and returns nil. A process can be under only one listener, and the daemon's container or WSL may already have installed it.
func installReportingFilter(more ...ruleSet) (*os.File, error) {
	// With this flag, which came with Linux 5.19, only a fatal signal ends a call that the listener has received.
	for _, flag := range []uintptr{unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0} {
		listener, err := installFilter(everyThread|unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|flag, append(more, callTable.reportRenames)...)
		if err == nil {
			return os.NewFile(listener, "seccomp listener"), nil
		}
	}
	_, err := installFilter(everyThread, more...)
	return nil, err
}

// A Rename has the arguments of a call that the filter has reported.
type Rename struct {
	From, To Operand
	Flags    uint32
}

// An Operand is a path as a call gets it.
type Operand struct {
	// Directory is one of the caller's descriptors, or AT_FDCWD.
	Directory int
	// Path is an address in the caller's memory.
	Path uint64
}

// RenameOf reads the fields of a struct seccomp_data.
func RenameOf(arch, call uint32, arguments [6]uint64) (_ Rename, isRename bool) {
	tables := tablesOf(runtime.GOARCH)
	i := slices.IndexFunc(tables, func(t callTable) bool { return t.arch == arch })
	if i < 0 {
		return Rename{}, false
	}
	operand := func(directory int32, path uint64) Operand {
		if i > 0 {
			path = uint64(uint32(path)) // the kernel ignores the high half of a 32-bit program's registers
		}
		return Operand{int(directory), path}
	}
	r := Rename{From: operand(int32(arguments[0]), arguments[1]), To: operand(int32(arguments[2]), arguments[3])}
	switch table := tables[i]; call {
	case table.renameat2:
		r.Flags = uint32(arguments[4])
	case table.renameat:
	case table.rename:
		r.From, r.To = operand(unix.AT_FDCWD, arguments[0]), operand(unix.AT_FDCWD, arguments[1])
	default:
		return Rename{}, false
	}
	return r, true
}
