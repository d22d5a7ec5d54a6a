package dns

import (
	"fmt"
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"

	"a13n-sandbox/egress/internal/layout"
)

func question() dnsmessage.Question {
	return dnsmessage.Question{Name: dnsmessage.MustNewName("ok.test."), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}
}

func query(t testing.TB) []byte {
	packed, err := (&dnsmessage.Message{Header: dnsmessage.Header{ID: 7}, Questions: []dnsmessage.Question{question()}}).Pack()
	require.NoError(t, err)
	return packed
}

func admitOK(asked string, _ dnsmessage.Type) (Admission, bool) {
	return Admission{Name: asked}, asked == "ok.test."
}

func TestOldStandInsAreForgottenAndNotReassigned(t *testing.T) {
	var s StandIns
	first := s.Address("first")
	for i := range maxStandIns {
		require.NotEqual(t, first, s.Address(fmt.Sprint(i)))
	}
	_, known := s.Name(first)
	require.False(t, known)
	require.Len(t, s.byName, maxStandIns)
	name, _ := s.Name(s.Address("0"))
	require.Equal(t, "0", name)
}

func TestResolverFilesAsPeopleSaveThem(t *testing.T) {
	r := NewResolver("# comment\r\nnameserver 10.0.0.1 # first\r\nnameserver\r\nnameserver junk\r\nsearch a.test b.test", "10.0.0.7\tDB.test db # ours\r\n")
	require.Equal(t, []netip.AddrPort{netip.MustParseAddrPort("10.0.0.1:53")}, r.servers)
	require.Equal(t, []string{"a.test", "b.test"}, r.search)
	require.Equal(t, []netip.Addr{netip.MustParseAddr("10.0.0.7")}, r.hosts["db.test"])
}

func TestLookupSearchesAndRetriesOverTCP(t *testing.T) {
	// The same port must be free for both protocols.
	var (
		streams   net.Listener
		datagrams net.PacketConn
	)
	for tries := 0; datagrams == nil; tries++ {
		require.Less(t, tries, 100)
		var err error
		streams, err = net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer streams.Close()
		datagrams, _ = net.ListenPacket("udp", streams.Addr().String())
	}
	defer datagrams.Close()

	var zone StandIns
	go func() {
		for buffer := make([]byte, 512); ; {
			n, from, err := datagrams.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = datagrams.WriteTo([]byte("noise"), from)
			buffer[2] |= 0x82 // a response, truncated
			_, _ = datagrams.WriteTo(buffer[:n], from)
		}
	}()
	go func() {
		for conn, err := streams.Accept(); err == nil; conn, err = streams.Accept() {
			// The resolver may hang up on its IPv6 question, after ipv6Grace.
			if asked, err := ReadFramed(conn); err == nil {
				_ = WriteFramed(conn, zone.Answer(t.Context(), asked, admitOK))
			}
			conn.Close()
		}
	}()
	r := NewResolver("search wrong test", "")
	r.servers = []netip.AddrPort{netip.MustParseAddrPort(streams.Addr().String())}
	addrs, err := r.Lookup(t.Context(), "ok")
	require.NoError(t, err)
	require.Equal(t, []netip.Addr{zone.Address("ok.test.")}, addrs)
}

func FuzzAnswer(f *testing.F) {
	f.Add(query(f))
	f.Fuzz(func(t *testing.T, query []byte) {
		packed := new(StandIns).Answer(t.Context(), query, admitOK)
		if packed == nil {
			return
		}
		var response dnsmessage.Message
		require.NoError(t, response.Unpack(packed))
		require.Equal(t, query[:2], packed[:2])
		require.LessOrEqual(t, len(packed), 512)
		for _, answer := range response.Answers {
			require.Equal(t, "ok.test.", answer.Header.Name.String())
			require.True(t, layout.StandIns().Contains(netip.AddrFrom4(answer.Body.(*dnsmessage.AResource).A)))
		}
	})
}

func FuzzUpstreamResponse(f *testing.F) {
	f.Add(new(StandIns).Answer(f.Context(), query(f), admitOK))
	f.Fuzz(func(t *testing.T, response []byte) {
		if _, err := answersIn(response, 7, question()); err == nil {
			require.Equal(t, []byte{0, 7}, response[:2])
		}
	})
}
