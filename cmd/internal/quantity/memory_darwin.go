package quantity

import "golang.org/x/sys/unix"

// MachineMemory returns how many bytes this machine has.
func MachineMemory() uint64 {
	bytes, _ := unix.SysctlUint64("hw.memsize") // which every macOS has
	return bytes
}
