package audit

import (
	"os"

	"golang.org/x/sys/unix"
)

// halves are two files that are filled in turn. That bounds a log's size without a path to open or rename.
type halves struct {
	current, other *sink
	bytesEach      int64
}

// OpenBounded keeps the latest Records in two files that are open for reading and appending, and that hold about maxBytes together.
// A reader sorts their lines.
// No operation is refused when this Log cannot be written, since only a command could make room on a full disk.
func OpenBounded(one, other *os.File, maxBytes int64) *Log {
	h := &halves{current: adoptHalf(one), other: adoptHalf(other), bytesEach: maxBytes / 2}
	if current, other := h.current.stat(), h.other.stat(); other.Mtim.Nano() > current.Mtim.Nano() {
		h.current, h.other = h.other, h.current
	}
	return &Log{halves: h}
}

func adoptHalf(file *os.File) *sink {
	s := &sink{file: file, fd: int(file.Fd()), regular: true}
	var last [1]byte
	if n, _ := file.ReadAt(last[:], s.stat().Size-1); n == 1 {
		s.torn = last[0] != '\n'
	}
	return s
}

// withRoom returns the half to write to. It reads the sizes each time, since the daemon that replaces this one also writes to the files.
func (h *halves) withRoom() *sink {
	if h.current.stat().Size >= h.bytesEach {
		h.current, h.other = h.other, h.current
		if h.current.stat().Size >= h.bytesEach && h.current.file.Truncate(0) == nil {
			h.current.torn = false
		}
	}
	return h.current
}

// stat returns the zero value on failure, in which case the write will fail too.
func (s *sink) stat() (stat unix.Stat_t) {
	_ = unix.Fstat(s.fd, &stat)
	return stat
}
