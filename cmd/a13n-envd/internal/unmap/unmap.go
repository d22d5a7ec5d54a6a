// Package unmap takes the pages of the program that start-up has touched out of the process.
//
// The initializers of all linked packages touch three quarters of the file. The kernel keeps those pages in its cache
// and maps again the ones that are used. The rest no longer count against the process, as they would for the OOM killer.
package unmap

import (
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// delay keeps the work, and the page faults after it, away from the first calls.
const delay = 500 * time.Millisecond

// Later calls Now once, after a delay.
func Later() { time.AfterFunc(delay, Now) }

// Now unmaps them. A failure leaves them mapped.
func Now() { _ = unmap() }

func unmap() error {
	for _, s := range readOnlySegments() {
		// Raw, so that no thread is started for it. It does not block.
		if _, _, errno := unix.RawSyscall(unix.SYS_MADVISE, s.start, s.size, unix.MADV_DONTNEED); errno != 0 {
			return errno
		}
	}
	return nil
}

// A segment is whole pages.
type segment struct{ start, size uintptr }

// A programHeader is an Elf64_Phdr. Package debug/elf has one too, and initializers.
type programHeader struct {
	kind, flags                   uint32
	_, address, _, _, inMemory, _ uint64
}

// readOnlySegments returns those of the program that were never writable, and so hold only what its file does.
func readOnlySegments() (segments []segment) {
	const atPhdr, atPhnum, ptLoad, ptPhdr, pfWrite = 3, 5, 1, 6, 2
	var table, count, shift uintptr
	vector, _ := unix.Auxv() // without one there are no headers
	for _, entry := range vector {
		switch entry[0] {
		case atPhdr:
			table = entry[1]
		case atPhnum:
			count = entry[1]
		}
	}
	inPage := uintptr(os.Getpagesize() - 1)
	for _, header := range unsafe.Slice((*programHeader)(unsafe.Add(nil, table)), count) {
		switch start := uintptr(header.address) + shift; {
		case header.kind == ptPhdr: // which comes before any ptLoad
			shift = table - start
		case header.kind == ptLoad && header.flags&pfWrite == 0:
			first, end := (start+inPage)&^inPage, (start+uintptr(header.inMemory))&^inPage
			segments = append(segments, segment{first, max(first, end) - first})
		}
	}
	return segments
}
