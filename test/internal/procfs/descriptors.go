package procfs

import (
	"fmt"
	"os"
	"path/filepath"
)

// Descriptors returns what a process has open, by the descriptor's number.
func Descriptors(pid int) map[string]string {
	open := map[string]string{}
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil {
			open[filepath.Base(link)] = target
		}
	}
	return open
}
