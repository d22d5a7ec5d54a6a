package intercept

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net/http"
	"sync"

	"golang.org/x/net/http/httpguts"

	"a13n-sandbox/egress/internal/secrets"
)

// The first two bytes of a frame, by RFC 6455.
const (
	finalBit     = 0x80
	reservedBits = 0x70
	controlBit   = 0x08
	opcodeBits   = 0x0f
	continuation = 0x00

	maskedBit  = 0x80
	maxControl = 125
	size16     = 126
	size64     = 127
	maskBytes  = 4
)

// maxFragment is how much of a frame is held at once; a larger one is split.
const maxFragment = 64 << 10

var errBadFrame = errors.New("a WebSocket frame is masked, compressed or malformed")

func isWebSocket(header http.Header) bool {
	return httpguts.HeaderValuesContainsToken(header["Upgrade"], "websocket")
}

// relayWebSocket calls sending before it passes on each of the client's messages. It returns an error only while nothing has been written to w.
func relayWebSocket(w http.ResponseWriter, r *http.Request, response *http.Response, scrubber *secrets.Scrubber, sending func()) error {
	origin, ok := response.Body.(io.ReadWriteCloser)
	if !ok || !isWebSocket(r.Header) || !isWebSocket(response.Header) {
		return errors.New("the server switched to a protocol that was not asked for")
	}
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	var upload sync.WaitGroup
	defer upload.Wait()
	defer origin.Close()
	defer client.Close()
	upload.Go(func() {
		_ = copyFrames(origin, buffered.Reader, sending)
		origin.Close()
	})

	// A bufio.Writer keeps its first error for Flush.
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = scrubber.Header(response.Header).Write(buffered)
	_, _ = buffered.WriteString("\r\n")
	if buffered.Flush() == nil {
		_ = scrubFrames(buffered.Writer, bufio.NewReader(origin), scrubber) // an error just ends the connection
	}
	return nil
}

// copyFrames copies a client's frames as they are, until either side fails.
func copyFrames(origin io.Writer, r *bufio.Reader, sending func()) error {
	for w := bufio.NewWriterSize(origin, maxFragment); ; {
		start, err := r.Peek(2)
		if err != nil {
			return err
		}
		opcode, size := start[0]&opcodeBits, uint64(start[1]&^maskedBit)
		header, sizeBytes := len(start), 0
		if start[1]&maskedBit != 0 {
			header += maskBytes
		}
		switch size {
		case size16:
			size, sizeBytes = 0, 2
		case size64:
			size, sizeBytes = 0, 8
		}
		if start, err = r.Peek(2 + sizeBytes); err != nil {
			return err
		}
		for _, digit := range start[2:] {
			size = size<<8 | uint64(digit)
		}
		if size > math.MaxInt64/2 {
			return errBadFrame
		}
		if opcode != continuation && opcode&controlBit == 0 {
			sending()
		}
		if _, err := io.CopyN(w, r, int64(header+sizeBytes)+int64(size)); err != nil {
			return err
		}
		if err := w.Flush(); err != nil {
			return err
		}
	}
}

// scrubFrames copies a server's frames until either side fails. Messages keep
// their bounds, though not always their fragments.
func scrubFrames(w *bufio.Writer, r *bufio.Reader, scrubber *secrets.Scrubber) error {
	message, buffer := scrubber.NewStream(), make([]byte, maxFragment)
	for {
		flags, size, err := readFrameHeader(r)
		if err != nil {
			return err
		}
		for opcode, more := flags&opcodeBits, true; more; opcode = continuation {
			payload := buffer[:min(size, maxFragment)]
			if _, err := io.ReadFull(r, payload); err != nil {
				return err
			}
			size -= uint64(len(payload))
			if more = size > 0; !more {
				opcode |= flags & finalBit
			}
			if opcode&controlBit != 0 {
				payload = scrubber.KeepingLength().Bytes(payload)
			} else {
				payload = message.Next(payload, opcode&finalBit != 0)
			}
			if err := writeFrame(w, opcode, payload); err != nil {
				return err
			}
		}
	}
}

func readFrameHeader(r io.Reader) (flags byte, size uint64, err error) {
	var start [2]byte
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return 0, 0, err
	}
	flags, size = start[0], uint64(start[1])
	switch {
	case flags&reservedBits != 0 || size&maskedBit != 0 || flags&controlBit != 0 && size > maxControl:
		err = errBadFrame
	case size == size16:
		var short uint16
		err = binary.Read(r, binary.BigEndian, &short)
		size = uint64(short)
	case size == size64:
		err = binary.Read(r, binary.BigEndian, &size)
	}
	return flags, size, err
}

func writeFrame(w *bufio.Writer, flags byte, payload []byte) error {
	header := append(w.AvailableBuffer(), flags)
	switch size := len(payload); {
	case size < size16:
		header = append(header, byte(size))
	case size <= math.MaxUint16:
		header = binary.BigEndian.AppendUint16(append(header, size16), uint16(size))
	default:
		header = binary.BigEndian.AppendUint64(append(header, size64), uint64(size))
	}
	_, _ = w.Write(header)
	_, _ = w.Write(payload)
	return w.Flush()
}
