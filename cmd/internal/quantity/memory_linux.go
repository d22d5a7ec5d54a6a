package quantity

import "golang.org/x/sys/unix"

// MachineMemory returns how many bytes this machine has.
func MachineMemory() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // fails only for a bad pointer
	return info.Totalram * uint64(info.Unit)
}
