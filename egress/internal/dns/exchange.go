package dns

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const maxDatagram = 4096

var (
	errTruncated = errors.New("the resolver's answer is truncated")
	errUnrelated = errors.New("the resolver's answer is not for the question")
)

// exchange puts one question to one server, and waits for as long as ctx lasts.
func exchange(ctx context.Context, network string, server netip.AddrPort, question dnsmessage.Question) ([]dnsmessage.Resource, error) {
	query := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: uint16(rand.Uint32()), RecursionDesired: true},
		Questions: []dnsmessage.Question{question},
	}
	packed, err := query.Pack()
	if err != nil {
		return nil, errNoSuchHost
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, server.String())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()

	read := readDatagram
	if network == "tcp" {
		read, err = ReadFramed, WriteFramed(conn, packed)
	} else {
		_, err = conn.Write(packed)
	}
	if err != nil {
		return nil, err
	}
	for {
		response, err := read(conn)
		if err != nil {
			return nil, err
		}
		if answers, err := answersIn(response, query.ID, question); !errors.Is(err, errUnrelated) {
			return answers, err
		}
	}
}

func readDatagram(r io.Reader) ([]byte, error) {
	message := make([]byte, maxDatagram)
	n, err := r.Read(message)
	return message[:n], err
}

func answersIn(response []byte, id uint16, asked dnsmessage.Question) ([]dnsmessage.Resource, error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(response)
	if err != nil || !header.Response || header.ID != id {
		return nil, errUnrelated
	}
	questions, err := parser.AllQuestions()
	switch {
	case err != nil || len(questions) != 1 || questions[0].Type != asked.Type ||
		!strings.EqualFold(questions[0].Name.String(), asked.Name.String()):
		return nil, errUnrelated
	case header.Truncated:
		return nil, errTruncated
	case header.RCode != dnsmessage.RCodeSuccess && header.RCode != dnsmessage.RCodeNameError:
		return nil, fmt.Errorf("the resolver answered %v", header.RCode)
	}
	answers, err := parser.AllAnswers()
	if err != nil {
		return nil, fmt.Errorf("the resolver's answer is malformed: %w", err)
	}
	return answers, nil
}

func addressesIn(answers []dnsmessage.Resource) (addrs []netip.Addr) {
	for _, answer := range answers {
		switch record := answer.Body.(type) {
		case *dnsmessage.AResource:
			addrs = append(addrs, netip.AddrFrom4(record.A))
		case *dnsmessage.AAAAResource:
			addrs = append(addrs, netip.AddrFrom16(record.AAAA).Unmap())
		}
	}
	return addrs
}
