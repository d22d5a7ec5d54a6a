package output

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/handoff"
)

// ErrStillOpen means that a stream was cut off while some process could still write to it.
var ErrStillOpen = errors.New("a process that left the command's group still holds the pipe")

const (
	readBytes   = 256 << 10
	defaultPipe = 64 << 10
	// largestPipe is the most that an unprivileged process can have waiting in a pipe or a terminal.
	largestPipe = 1 << 20
)

// A Pump moves the bytes of a pipe, or of a terminal's master, into a Stream.
type Pump struct {
	stream *Stream
	pipe   *os.File
	lost   func()

	cut     chan struct{}
	cutOnce sync.Once
	widened bool
}

// NewPump takes over pipe, which must be non-blocking. lost is called, perhaps
// often, when the stream fails to keep new bytes.
func NewPump(stream *Stream, pipe *os.File, lost func()) *Pump {
	return &Pump{stream: stream, pipe: pipe, lost: lost, cut: make(chan struct{})}
}

// Run returns when the last writer closes the pipe. A terminal is hung up at the Cut instead.
func (p *Pump) Run() {
	defer p.pipe.Close()
	raw, err := p.pipe.SyscallConn()
	for open := true; open && err == nil; {
		p.stream.keepPace(p.cut)
		// The buffer is taken only when there is something to read.
		err = raw.Read(func(fd uintptr) bool {
			_, readErr := p.move(int(fd))
			open = !errors.Is(readErr, io.EOF)
			return !errors.Is(readErr, unix.EAGAIN)
		})
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		p.stream.finish(err)
		return
	}
	_ = raw.Control(func(fd uintptr) { p.stream.finish(p.moveLast(int(fd))) })
	if p.stream.tail != TerminalTail {
		// A server that made itself a daemon should not die of SIGPIPE for logging.
		_ = p.pipe.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, p.pipe)
	}
}

// Cut completes the stream with what is in the pipe now, though a writer may remain.
func (p *Pump) Cut() {
	p.cutOnce.Do(func() {
		_ = p.pipe.SetReadDeadline(time.Now())
		close(p.cut)
	})
}

// Behind reports whether bytes are waiting in the pipe, as when a slow follower holds the writer back.
func (p *Pump) Behind() bool {
	var waiting uint32
	if raw, err := p.pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { waiting, _ = unix.IoctlGetUint32(int(fd), unix.TIOCINQ) }) // a closed pipe has none
	}
	return waiting > 0
}

// move makes one read, which does not block. A terminal ends with EIO, which is an end like any other.
func (p *Pump) move(fd int) (int, error) {
	size := uint64(readBytes)
	if p.stream.tail != NoTail {
		size = min(size, max(1, p.stream.ceiling()/4)) // never past a follower that keepPace waited for
	}
	buffer := wire.NewBuffer(int(size))
	defer buffer.Release()
	n, err := p.read(fd, buffer.Bytes)
	switch {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
		return 0, err
	case n <= 0:
		return 0, io.EOF
	case p.stream.append(buffer.Bytes[:n]) != nil:
		p.lost()
	}
	// Wide pipes count against the account, so only a command that fills its own gets one.
	// What one holds at a Cut must fit a tail.
	if n >= defaultPipe && !p.widened && (p.stream.tail == NoTail || p.stream.ceiling() >= 2*largestPipe) {
		p.widened = true
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, largestPipe)
	}
	return n, nil
}

// read wakes no other thread for a terminal, where a person waits for each byte.
func (p *Pump) read(fd int, buffer []byte) (int, error) {
	if p.stream.tail == TerminalTail {
		return confirmEnd(func() (int, error) { return handoff.TryRead(uintptr(fd), buffer) })
	}
	return unix.Read(fd, buffer)
}

// confirmEnd believes only a terminal's second EIO. The kernel looks for bytes
// first and for a closed slave after, so the last ones can come in between.
func confirmEnd(read func() (int, error)) (int, error) {
	n, err := read()
	if errors.Is(err, unix.EIO) {
		return read()
	}
	return n, err
}

// moveLast takes what was written before the cut, and tells whether more could have come.
func (p *Pump) moveLast(fd int) error {
	for moved := 0; moved <= largestPipe; {
		n, err := p.move(fd)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			break
		}
		moved += n
	}
	return ErrStillOpen
}
