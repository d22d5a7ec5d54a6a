package dns

import (
	"encoding/binary"
	"io"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// Port is the DNS port.
const Port = 53

const standInTTL = 30 // seconds

// Answer returns the response to query, or nil if none is due. admit is given
// the name as it was asked, and returns its normal form if it is allowed.
func (s *StandIns) Answer(query []byte, admit func(asked string) (name string, ok bool)) []byte {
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
		response.Answers, response.RCode = s.records(question, admit)
	}
	packed, err := response.Pack()
	if err != nil {
		return nil
	}
	return packed
}

func (s *StandIns) records(q dnsmessage.Question, admit func(string) (string, bool)) ([]dnsmessage.Resource, dnsmessage.RCode) {
	asked := q.Name.String()
	// Tools make reverse lookups in passing; they ask for no host.
	if q.Type == dnsmessage.TypePTR && strings.HasSuffix(asked, ".arpa.") {
		return nil, dnsmessage.RCodeNameError
	}
	name, ok := admit(asked)
	if !ok {
		return nil, dnsmessage.RCodeNameError
	}
	if q.Type != dnsmessage.TypeA || q.Class != dnsmessage.ClassINET {
		return nil, dnsmessage.RCodeSuccess
	}
	return []dnsmessage.Resource{{
		Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: standInTTL},
		Body:   &dnsmessage.AResource{A: s.Address(name).As4()},
	}}, dnsmessage.RCodeSuccess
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
