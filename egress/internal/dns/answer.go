package dns

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// Port is the DNS port.
const Port = 53

const (
	standInTTL = 30 // seconds
	// plainDatagram is the most that every client reads over UDP.
	plainDatagram = 512
)

// Answer returns the response to query, or nil if none is due. admit is given
// the name as it was asked, and returns its normal form if it is allowed.
//
// With a nil resolver no query leaves, and each name has a stand-in and no other record.
// Otherwise only a name that has an address gets a stand-in, and its other records are the real ones.
func (s *StandIns) Answer(ctx context.Context, query []byte, admit func(asked string) (name string, ok bool), resolver *Resolver) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	response := dnsmessage.Message{Header: dnsmessage.Header{
		ID:                 header.ID,
		Response:           true,
		OpCode:             header.OpCode,
		RecursionDesired:   header.RecursionDesired,
		RecursionAvailable: true,
	}}
	question, err := parser.Question()
	switch {
	case header.OpCode != 0:
		response.RCode = dnsmessage.RCodeNotImplemented
	case err != nil:
		response.RCode = dnsmessage.RCodeFormatError
	default:
		response.Questions = []dnsmessage.Question{question}
		response.Answers, response.RCode = s.records(ctx, question, admit, resolver)
	}
	packed, err := response.Pack()
	if err != nil {
		return nil
	}
	return packed
}

func (s *StandIns) records(ctx context.Context, q dnsmessage.Question, admit func(string) (string, bool), resolver *Resolver) ([]dnsmessage.Resource, dnsmessage.RCode) {
	asked := q.Name.String()
	// Tools make reverse lookups in passing; they ask for no host.
	if q.Type == dnsmessage.TypePTR && strings.HasSuffix(asked, ".arpa.") {
		return nil, dnsmessage.RCodeNameError
	}
	name, ok := admit(asked)
	if !ok {
		return nil, dnsmessage.RCodeNameError
	}
	switch {
	case q.Class != dnsmessage.ClassINET:
		return nil, dnsmessage.RCodeSuccess
	case resolver != nil && !holdsAddresses(q.Type):
		answers, err := resolver.ask(ctx, q.Name, q.Type)
		return answers, codeOf(err)
	case q.Type != dnsmessage.TypeA:
		return nil, dnsmessage.RCodeSuccess
	case resolver != nil:
		if _, err := resolver.Lookup(ctx, name); err != nil {
			return nil, codeOf(err)
		}
	}
	return []dnsmessage.Resource{{
		Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: standInTTL},
		Body:   &dnsmessage.AResource{A: s.Address(name).As4()},
	}}, dnsmessage.RCodeSuccess
}

// holdsAddresses reports whether such a record could lead a command past the name's stand-in.
func holdsAddresses(kind dnsmessage.Type) bool {
	return slices.Contains([]dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA, dnsmessage.TypeSVCB, dnsmessage.TypeHTTPS, dnsmessage.TypeALL}, kind)
}

func codeOf(err error) dnsmessage.RCode {
	switch {
	case err == nil:
		return dnsmessage.RCodeSuccess
	case errors.Is(err, errNoSuchHost):
		return dnsmessage.RCodeNameError
	default:
		return dnsmessage.RCodeServerFailure
	}
}

// FitDatagram returns a response that was made here, or if that is too long, one that tells the client to ask over TCP.
func FitDatagram(response []byte) []byte {
	if len(response) <= plainDatagram {
		return response
	}
	var message dnsmessage.Message
	if message.Unpack(response) != nil {
		return nil
	}
	message.Truncated, message.Answers = true, nil
	short, _ := message.Pack() // nil if it fails
	return short
}

// ReadFramed reads one message of DNS over TCP.
func ReadFramed(r io.Reader) ([]byte, error) {
	var size uint16
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	message := make([]byte, size)
	_, err := io.ReadFull(r, message)
	return message, err
}

// WriteFramed writes one message of DNS over TCP.
func WriteFramed(w io.Writer, message []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...))
	return err
}
