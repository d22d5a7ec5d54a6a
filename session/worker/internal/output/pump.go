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
		// Keep reading, so that a server that has detached itself does not die of SIGPIPE when it logs.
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

// move makes one non-blocking read into the stream. It returns io.EOF for the EIO with which a terminal ends.
func (p *Pump) move(fd int) (int, error) {
	size := uint64(readBytes)
	if p.stream.tail != NoTail {
		size = min(size, max(1, p.stream.ceiling()/4)) // so that one read cannot drop bytes that the fastest follower has yet to read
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
	// Large pipes count against the account's limit, so only a command that fills its pipe gets one.
	// A tail must have room for all that the pipe holds at a Cut.
	if n >= defaultPipe && !p.widened && (p.stream.tail == NoTail || p.stream.ceiling() >= 2*largestPipe) {
		p.widened = true
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, largestPipe)
	}
	return n, nil
}

// read makes a raw system call for a terminal, where latency matters, so that no other thread is woken.
func (p *Pump) read(fd int, buffer []byte) (int, error) {
	if p.stream.tail == TerminalTail {
		return confirmEnd(func() (int, error) { return handoff.TryRead(uintptr(fd), buffer) })
	}
	return unix.Read(fd, buffer)
}

// confirmEnd reads again after a terminal's first EIO.
// The kernel checks for bytes and then for a closed slave, so the last bytes can arrive between the two checks.
func confirmEnd(read func() (int, error)) (int, error) {
	n, err := read()
	if errors.Is(err, unix.EIO) {
		return read()
	}
	return n, err
}

// moveLast reads what was written before the Cut. It returns ErrStillOpen if a writer remains.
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
