package output

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/wire"
)

// ErrStillOpen means that a stream was cut off while some process could still write to it.
var ErrStillOpen = errors.New("a process that left the command's group still holds the pipe")

const readBytes = 256 << 10

// A Pump moves a pipe's bytes into a Stream.
type Pump struct {
	stream *Stream
	pipe   *os.File
	lost   func()
}

// NewPump takes over pipe, which must be non-blocking. lost is called, perhaps
// often, when the stream drops bytes.
func NewPump(stream *Stream, pipe *os.File, lost func()) *Pump {
	return &Pump{stream: stream, pipe: pipe, lost: lost}
}

// Run returns when the last writer closes the pipe.
func (p *Pump) Run() {
	defer p.pipe.Close()
	raw, err := p.pipe.SyscallConn()
	for open := true; open && err == nil; {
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
	// A server that made itself a daemon should not die of SIGPIPE for logging.
	_ = p.pipe.SetReadDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, p.pipe)
}

// Cut completes the stream with what is in the pipe now, though a writer remains.
func (p *Pump) Cut() { _ = p.pipe.SetReadDeadline(time.Now()) }

// move makes one read, which does not block.
func (p *Pump) move(fd int) (int, error) {
	buffer := wire.NewBuffer(readBytes)
	defer buffer.Release()
	n, err := unix.Read(fd, buffer.Bytes)
	switch {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
		return 0, err
	case n <= 0:
		return 0, io.EOF
	case p.stream.append(buffer.Bytes[:n]) != nil:
		p.lost()
	}
	return n, nil
}

// moveLast takes what was written before the cut, and tells whether more could have come.
func (p *Pump) moveLast(fd int) error {
	pending, _ := unix.IoctlGetInt(fd, unix.TIOCINQ)
	for pending >= 0 {
		n, err := p.move(fd)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			break
		}
		pending -= n
	}
	return ErrStillOpen
}
