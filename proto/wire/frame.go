package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"
)

// FrameKind says what a data frame does.
type FrameKind uint8

// A transfer goes Attach, Attached, Chunks against Credits, End, and for an upload EndAck.
const (
	FrameAttach FrameKind = iota + 1
	FrameAttached
	FrameChunk
	FrameEnd
	FrameEndAck
	FrameReset
	FrameCredit
)

// ResetStatus says why a transfer was reset.
type ResetStatus uint16

// The causes of a reset.
const (
	ResetProtocol ResetStatus = iota + 1
	ResetDenied
	ResetExpired
	ResetSource
	ResetLimit
	ResetCancelled
	ResetInternal
)

func (s ResetStatus) String() string {
	names := [...]string{"none", "protocol", "denied", "expired", "source", "limit", "cancelled", "internal"}
	if int(s) < len(names) {
		return names[s]
	}
	return fmt.Sprintf("status %d", uint16(s))
}

// A Frame carries a binary transfer over stdio or WebSocket.
type Frame struct {
	Kind FrameKind
	// Status is set on a FrameReset only.
	Status  ResetStatus
	Session string
	Handle  string
	// Offset counts this transfer's bytes: up to a chunk's first, or all so far.
	Offset uint64
	// Payload is set on a FrameChunk only.
	Payload []byte
}

const (
	frameMagic       = "EIPD\x01"
	frameHeaderBytes = 24
)

// Overhead returns the size of f without its payload.
func (f Frame) Overhead() int { return frameHeaderBytes + len(f.Session) + len(f.Handle) }

// AppendHeader appends all of f but its payload, which is to follow directly.
func (f Frame) AppendHeader(dst []byte) []byte {
	dst = append(append(dst, frameMagic...), byte(f.Kind))
	dst = binary.BigEndian.AppendUint16(dst, uint16(f.Status))
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(f.Session)))
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(f.Handle)))
	dst = binary.BigEndian.AppendUint64(dst, f.Offset)
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(f.Payload)))
	return append(append(dst, f.Session...), f.Handle...)
}

// ParseFrame parses one whole frame. Its Payload is a slice of data.
func ParseFrame(data []byte) (Frame, error) {
	if len(data) < frameHeaderBytes || string(data[:len(frameMagic)]) != frameMagic {
		return Frame{}, errors.New("malformed data frame: it lacks the header of profile 1")
	}
	sessionEnd := frameHeaderBytes + int(binary.BigEndian.Uint16(data[8:]))
	handleEnd := sessionEnd + int(binary.BigEndian.Uint16(data[10:]))
	if uint64(handleEnd)+uint64(binary.BigEndian.Uint32(data[20:])) != uint64(len(data)) {
		return Frame{}, errors.New("malformed data frame: its lengths do not add up to its size")
	}
	f := Frame{
		Kind:    FrameKind(data[5]),
		Status:  ResetStatus(binary.BigEndian.Uint16(data[6:])),
		Offset:  binary.BigEndian.Uint64(data[12:]),
		Session: string(data[frameHeaderBytes:sessionEnd]),
		Handle:  string(data[sessionEnd:handleEnd]),
		Payload: data[handleEnd:],
	}
	if fault := f.fault(); fault != "" {
		return Frame{}, errors.New("malformed data frame: " + fault)
	}
	return f, nil
}

func (f Frame) fault() string {
	switch {
	case f.Kind < FrameAttach || f.Kind > FrameCredit:
		return "its kind is unknown"
	case f.Status > ResetInternal || (f.Status != 0) != (f.Kind == FrameReset):
		return "RESET, and only RESET, has a status of 1 to 7"
	case f.Session == "" || f.Handle == "" || !utf8.ValidString(f.Session) || !utf8.ValidString(f.Handle):
		return "its Session and handle must be non-empty UTF-8"
	case (len(f.Payload) > 0) != (f.Kind == FrameChunk):
		return "CHUNK, and only CHUNK, has a payload"
	case f.Offset != 0 && (f.Kind == FrameAttach || f.Kind == FrameAttached):
		return "ATTACH and ATTACHED have offset 0"
	case f.Offset > math.MaxUint64-uint64(len(f.Payload)):
		return "its end lies past 64 bits"
	default:
		return ""
	}
}
