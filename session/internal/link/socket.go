package link

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/handoff"
)

type packetKind uint8

const (
	kindCall packetKind = iota
	kindNotice
	kindCancel
	kindResult
	kindError
)

// A header precedes a message's type name and then its protobuf bytes.
//
//	0 body size u32 | 4 kind | 5 has file | 6 name size u16 | 8 call ID u64 | 16 timeout ns u64
type header struct {
	kind    packetKind
	id      uint64
	timeout time.Duration // zero for none
}

const headerBytes = 24

// A packet is a received message. Its holder calls release.
type packet struct {
	header
	name protoreflect.FullName
	body *wire.Buffer
	file *os.File
	// fileLost means that a descriptor was sent and the kernel had no room for it here.
	fileLost bool
}

// decode fills m, even if its file was lost, and hands it that file if m is a WithFile.
func (p *packet) decode(m proto.Message) error {
	carrier, wantsFile := m.(*WithFile)
	if wantsFile {
		m = carrier.Message
	}
	switch err := proto.Unmarshal(p.body.Bytes, m); {
	case p.fileLost:
		return fmt.Errorf("cannot receive a descriptor: %w", unix.EMFILE)
	case err != nil || !wantsFile:
		return err
	case p.file == nil:
		return errors.New("the link's message lacks its descriptor")
	}
	carrier.File, p.file = p.file, nil
	return nil
}

func (p *packet) release() {
	p.body.Release()
	if p.file != nil {
		_ = p.file.Close()
	}
}

// A socket moves packets. One goroutine receives; any may send.
type socket struct {
	conn     *handoff.File
	raw      syscall.RawConn
	closed   atomic.Bool
	maxBytes uint64

	sending sync.Mutex

	in      *bufio.Reader
	control []byte
	files   []*os.File // arrived ahead of their packets; nil for one that was lost
}

func newSocket(file *os.File, maxBytes uint64) (*socket, error) {
	defer file.Close()
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	if domain, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN); err != nil || domain != unix.AF_UNIX || unix.SetNonblock(fd, true) != nil {
		return nil, errors.Join(errors.New("the link is no Unix socket"), unix.Close(fd))
	}
	s := &socket{conn: handoff.NewFile(os.NewFile(uintptr(fd), "link")), maxBytes: maxBytes, control: make([]byte, unix.CmsgSpace(4))}
	s.in = bufio.NewReader(s)
	s.raw, err = s.conn.SyscallConn()
	return s, err
}

func (s *socket) close() {
	s.closed.Store(true)
	_ = s.conn.Close()
}

// send writes one packet. m may be nil; a WithFile's file is closed in any case.
func (s *socket) send(h header, m proto.Message) error {
	var rights []byte
	if carrier, ok := m.(*WithFile); ok {
		defer carrier.File.Close()
		m, rights = carrier.Message, rightsTo(carrier.File)
	}
	name, size := proto.MessageName(m), proto.Size(m)
	buffer := wire.NewBuffer(headerBytes + len(name) + size)
	defer buffer.Release()

	data := binary.LittleEndian.AppendUint32(buffer.Bytes[:0], uint32(size))
	data = append(data, byte(h.kind), byte(min(len(rights), 1)))
	data = binary.LittleEndian.AppendUint16(data, uint16(len(name)))
	data = binary.LittleEndian.AppendUint64(data, h.id)
	data = binary.LittleEndian.AppendUint64(data, uint64(h.timeout))
	data, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(append(data, name...), m)
	if err != nil {
		return err
	}

	s.sending.Lock()
	defer s.sending.Unlock()
	n := 0
	if rights != nil {
		if n, err = s.sendmsg(data, rights); err != nil {
			return fmt.Errorf("%w: %w", ErrNotSent, err)
		}
	}
	if n < len(data) {
		if _, err := s.conn.Write(data[n:]); err != nil {
			return fmt.Errorf("%w: %w", ErrNotSent, err)
		}
	}
	return nil
}

func (s *socket) sendmsg(data, rights []byte) (n int, err error) {
	waitErr := s.raw.Write(func(fd uintptr) bool {
		n, err = unix.SendmsgN(int(fd), data, rights, nil, unix.MSG_NOSIGNAL)
		return !errors.Is(err, unix.EAGAIN)
	})
	return n, cmp.Or(waitErr, err)
}

// rightsTo avoids File.Fd, which could switch a descriptor that both sides then share to blocking.
func rightsTo(file *os.File) (rights []byte) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { rights = unix.UnixRights(int(fd)) })
	}
	return rights
}

func (s *socket) receive() (*packet, error) {
	head, err := s.in.Peek(headerBytes)
	if err != nil {
		return nil, err
	}
	size, hasFile := binary.LittleEndian.Uint32(head), head[5] != 0
	if uint64(size) > s.maxBytes {
		return nil, fmt.Errorf("a message of %d bytes is too large for the link", size)
	}
	if head, err = s.in.Peek(headerBytes + int(binary.LittleEndian.Uint16(head[6:]))); err != nil {
		return nil, err
	}
	p := &packet{
		header: header{
			kind:    packetKind(head[4]),
			id:      binary.LittleEndian.Uint64(head[8:]),
			timeout: time.Duration(binary.LittleEndian.Uint64(head[16:])),
		},
		name: protoreflect.FullName(head[headerBytes:]),
		body: wire.NewBuffer(int(size)),
	}
	if hasFile && len(s.files) > 0 {
		p.file, s.files = s.files[0], s.files[1:]
		p.fileLost = p.file == nil
	}
	_, _ = s.in.Discard(len(head))
	if _, err := io.ReadFull(s.in, p.body.Bytes); err != nil {
		p.release()
		return nil, err
	}
	return p, nil
}

// Read feeds s.in, and sets aside the descriptors that come with the bytes.
func (s *socket) Read(p []byte) (int, error) {
	n, control, flags, err := s.recvmsg(p)
	if err != nil {
		return 0, err
	}
	messages, _ := unix.ParseSocketControlMessage(control)
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			s.files = append(s.files, os.NewFile(uintptr(fd), "passed descriptor"))
		}
	}
	if flags&unix.MSG_CTRUNC != 0 {
		s.files = append(s.files, nil)
	}
	// The kernel ends a read at each descriptor, so an honest peer is never far ahead.
	const maxUnclaimed = 8
	if len(s.files) > maxUnclaimed {
		return 0, errors.New("the peer sends descriptors that no message claims")
	}
	return n, nil
}

// recvmsg makes a raw system call, as a handoff.File does. It cannot block, so the runtime need not know.
func (s *socket) recvmsg(p []byte) (n int, control []byte, flags int32, err error) {
	data := unix.Iovec{Base: &p[0]}
	data.SetLen(len(p))
	message := unix.Msghdr{Iov: &data, Iovlen: 1, Control: &s.control[0]}
	message.SetControllen(len(s.control))
	var (
		received uintptr
		errno    unix.Errno
	)
	err = s.raw.Read(func(fd uintptr) bool {
		received, _, errno = unix.RawSyscall(unix.SYS_RECVMSG, fd, uintptr(unsafe.Pointer(&message)), unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
		return errno != unix.EAGAIN
	})
	switch {
	case err != nil && s.closed.Load():
		return 0, nil, 0, os.ErrClosed
	case err != nil:
		return 0, nil, 0, err
	case errno != 0:
		return 0, nil, 0, os.NewSyscallError("recvmsg", errno)
	case received == 0:
		return 0, nil, 0, io.EOF
	default:
		return int(received), s.control[:message.Controllen], message.Flags, nil
	}
}

func (s *socket) closeUnclaimed() {
	for _, file := range s.files {
		if file != nil {
			_ = file.Close()
		}
	}
}
