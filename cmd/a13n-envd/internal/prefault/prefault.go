// Package prefault has the kernel map the heap that start-up is about to use.
//
// Most of the start of a daemon or a worker goes on page faults, one for each new
// page of heap, while the other cores have nothing to do. Packages are initialized
// in the order of their paths as far as imports allow, so this one, which must
// import no more than it does, comes before the costly ones.
package prefault

import (
	"syscall"
	"unsafe"
)

const (
	// heapBytes is a little less than either kind of process uses before its first answer.
	heapBytes = 1280 << 10
	// madvPopulateWrite changes no byte. A kernel before 5.14 refuses it, and loses only time.
	madvPopulateWrite = 23
)

func init() {
	// Stacks come from the heap, and this one is among the first things in it.
	var onStack byte
	start := uintptr(unsafe.Pointer(&onStack)) &^ uintptr(syscall.Getpagesize()-1)
	go func() { _, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, heapBytes, madvPopulateWrite) }()
}
