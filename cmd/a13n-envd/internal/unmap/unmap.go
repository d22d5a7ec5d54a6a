// Package unmap takes the pages of the program that start-up has touched out of the process.
//
// The initializers of all linked packages touch three quarters of the file. The kernel keeps those pages in its cache
// and maps again the ones that are used. The rest no longer count against the process, as they would for the OOM killer.
package unmap

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// delay keeps the work, and the page faults after it, away from the first calls.
const delay = 500 * time.Millisecond

// Later unmaps them once, after a delay. A failure leaves them mapped.
func Later() { time.AfterFunc(delay, unmapFiles) }

// unmapFiles spares a mapping that is writable or has a changed page, as after relocation: the change would be lost.
func unmapFiles() {
	smaps, _ := os.ReadFile("/proc/self/smaps")
	var (
		start, end, offset, inode uintptr
		rights, device            string
	)
	for line := range strings.Lines(string(smaps)) {
		switch name, value, _ := strings.Cut(line, " "); {
		case !strings.HasSuffix(name, ":"): // the first line about a mapping
			inode = 0
			_, _ = fmt.Sscanf(line, "%x-%x %s %x %s %d", &start, &end, &rights, &offset, &device, &inode)
		case name == "Anonymous:" && strings.TrimSpace(value) == "0 kB" && inode != 0 && (rights == "r-xp" || rights == "r--p"):
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
}
