package mcpserver

import "golang.org/x/sys/unix"

func machineMemory() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // fails only for a bad pointer
	return info.Totalram * uint64(info.Unit)
}
