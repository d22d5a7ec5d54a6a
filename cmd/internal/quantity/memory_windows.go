package quantity

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// MachineMemory returns how many bytes this machine has.
func MachineMemory() uint64 {
	var status struct { // MEMORYSTATUSEX
		length, _ uint32
		total     uint64
		_         [6]uint64
	}
	status.length = uint32(unsafe.Sizeof(status))
	_, _, _ = windows.NewLazySystemDLL("kernel32.dll").NewProc("GlobalMemoryStatusEx").Call(uintptr(unsafe.Pointer(&status))) // fails only for a bad length
	return status.total
}
