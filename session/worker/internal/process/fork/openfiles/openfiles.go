// Package openfiles remembers the limit on open files that the process started with.
//
// Package syscall raises that limit and restores it for its own children, but does not export the original. Packages are initialized in
// the order of their paths as far as imports allow, so this one reads the limit first. It must therefore import no package but unsafe.
package openfiles

import "unsafe"

// Original is a struct rlimit.
var Original = read()

//go:linkname rawSyscall6 syscall.RawSyscall6
func rawSyscall6(number, a1, a2, a3, a4, a5, a6 uintptr) (r1, r2, errno uintptr)

// read cannot fail: a process may always ask for its own limits.
func read() (limit [2]uint64) {
	const rlimitNofile = 7
	_, _, _ = rawSyscall6(sysPrlimit, 0, rlimitNofile, 0, uintptr(unsafe.Pointer(&limit)), 0, 0)
	return limit
}
