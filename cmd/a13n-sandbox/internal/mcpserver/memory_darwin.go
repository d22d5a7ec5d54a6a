package mcpserver

import "golang.org/x/sys/unix"

func machineMemory() uint64 {
	bytes, _ := unix.SysctlUint64("hw.memsize") // which every macOS has
	return bytes
}
