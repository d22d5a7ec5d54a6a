package link

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"a13n-sandbox/proto/wire"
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

// decode fills m, and hands it the packet's file if m is a WithFile.
func (p *packet) decode(m proto.Message) error {
	if p.fileLost {
		return fmt.Errorf("cannot receive a descriptor: %w", unix.EMFILE)
	}
	carrier, wantsFile := m.(*WithFile)
	if wantsFile {
		if m = carrier.Message; p.file == nil {
			return errors.New("the link's message lacks its descriptor")
		}
	}
	err := proto.Unmarshal(p.body.Bytes, m)
	if err == nil && wantsFile {
		carrier.File, p.file = p.file, nil
	}
	return err
}

func (p *packet) release() {
	p.body.Release()
	if p.file != nil {
		_ = p.file.Close()
	}
}

// A socket moves packets. One goroutine receives; any may send.
type socket struct {
	conn     *net.UnixConn
	maxBytes uint64

	sending sync.Mutex

	in      *bufio.Reader
	control []byte
	files   []*os.File // arrived ahead of their packets; nil for one that was lost
}

func newSocket(file *os.File, maxBytes uint64) (*socket, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(errors.New("the link is no Unix socket"), conn.Close())
	}
	s := &socket{conn: unixConn, maxBytes: maxBytes, control: make([]byte, unix.CmsgSpace(4))}
	s.in = bufio.NewReader(s)
	return s, nil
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
		if n, _, err = s.conn.WriteMsgUnix(data, rights, nil); err != nil {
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
	n, controlBytes, flags, _, err := s.conn.ReadMsgUnix(p, s.control)
	if err != nil {
		return 0, err
	}
	messages, _ := unix.ParseSocketControlMessage(s.control[:controlBytes])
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

func (s *socket) closeUnclaimed() {
	for _, file := range s.files {
		if file != nil {
			_ = file.Close()
		}
	}
}
