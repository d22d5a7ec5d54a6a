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

// An Admission says how an allowed query is answered.
type Admission struct {
	// Name is the normal form of the one that was asked for.
	Name string
	// If Resolver is nil, no query is sent out, and the name gets a stand-in address and no other record.
	// Otherwise it gets a stand-in only if it has an address, and its other records are the real ones.
	Resolver *Resolver
	// Referred, if set, is called with the host and port in each SRV record of the answer.
	Referred func(host string, port uint16)
}

// An Admitter decides on a query for a name as it was asked.
type Admitter func(asked string, kind dnsmessage.Type) (_ Admission, ok bool)

// KindOf returns the type of record that query asks for, or zero.
func KindOf(query []byte) dnsmessage.Type {
	var parser dnsmessage.Parser
	if _, err := parser.Start(query); err != nil {
		return 0
	}
	question, _ := parser.Question() // empty if it fails
	return question.Type
}

// Answer returns the response to query, or nil if none is due.
func (s *StandIns) Answer(ctx context.Context, query []byte, admit Admitter) []byte {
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
		response.Answers, response.RCode = s.records(ctx, question, admit)
	}
	packed, err := response.Pack()
	if err != nil {
		return nil
	}
	return packed
}

func (s *StandIns) records(ctx context.Context, q dnsmessage.Question, admit Admitter) ([]dnsmessage.Resource, dnsmessage.RCode) {
	asked := q.Name.String()
	// Tools make reverse lookups unasked. Those name no host, so they are not recorded as denials.
	if q.Type == dnsmessage.TypePTR && strings.HasSuffix(asked, ".arpa.") {
		return nil, dnsmessage.RCodeNameError
	}
	admission, ok := admit(asked, q.Type)
	if !ok {
		return nil, dnsmessage.RCodeNameError
	}
	name, resolver := admission.Name, admission.Resolver
	switch {
	case q.Class != dnsmessage.ClassINET:
		return nil, dnsmessage.RCodeSuccess
	case resolver != nil && !holdsAddresses(q.Type):
		answers, err := resolver.ask(ctx, q.Name, q.Type)
		for _, answer := range answers {
			if service, ok := answer.Body.(*dnsmessage.SRVResource); ok && admission.Referred != nil {
				admission.Referred(service.Target.String(), service.Port)
			}
		}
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
