package gateway

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"

	"a13n-sandbox/egress/internal/dns"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const silentIP = "10.0.0.54"

// serveSilence counts the queries for IPv4 addresses that reach silentIP. What it sends back is no answer.
func (w *world) serveSilence() *atomic.Int32 {
	count := new(atomic.Int32)
	w.serveUDP(silentIP+":53", func(query []byte) []byte {
		if dns.KindOf(query) == dnsmessage.TypeA {
			count.Add(1)
		}
		return nil
	})
	return count
}

func TestADeadNameServerIsWaitedForOnce(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(originIP+":7", echo)
	unanswered := w.serveSilence()
	w.resolvConf = "options timeout:1\nnameserver " + silentIP + "\nnameserver " + resolverIP
	s := w.open(public())
	requireEcho(t, s.connect("tcp", "ok.test:7"))
	requireEcho(t, s.connect("tcp", "other.test:7"))
	require.EqualValues(t, 1, unanswered.Load())
}

// Were either question waited for, the connection's deadline would pass.
const patientResolver = "options timeout:30 attempts:5\nnameserver " + silentIP

func TestAddressesAreKeptAndIPv6IsNotWaitedFor(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(originIP+":7", echo)
	w.serveUDP(silentIP+":53", func(query []byte) []byte {
		var m dnsmessage.Message
		if dns.KindOf(query) != dnsmessage.TypeA || m.Unpack(w.resolve(query)) != nil {
			return nil
		}
		m.Answers[0].Header.TTL = 300
		response, _ := m.Pack()
		return response
	})
	w.resolvConf = patientResolver
	s := w.open(public())
	for range 3 {
		requireEcho(t, s.connect("tcp", "ok.test:7"))
	}
	require.Len(t, w.asked(), 1)
}

func TestSilentNameServersHoldUpNothingBehindAProxy(t *testing.T) {
	w := newWorld(t)
	w.serveSilence()
	w.serveTCP(privateIP+":3128", func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1024))
		_, _ = conn.Write([]byte("HTTP/1.1 204 No Content\r\n\r\n"))
	})
	w.resolvConf, w.environ = patientResolver, append(w.environ, "HTTP_PROXY="+privateIP+":3128")
	got, err := roundTrip(w.open(public()).connect("tcp", "ok.test:80"), "GET / HTTP/1.1\r\nHost: ok.test\r\n\r\n")
	require.NoError(t, err)
	require.Contains(t, got, " 204 ")
}

func TestAnAllowedNamesServiceRecordsLeadToItsServers(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(originIP+":7", echo)
	w.point("_mongodb._tcp.cluster.db.test", "shard.db.test", "other.test")
	w.point("cluster.db.test", "replicaSet=a")
	w.point("shard.db.test", originIP)
	s := w.open(allow("cluster.db.test"))
	lookUp := func(ctx context.Context, service, host string) error {
		_, _, err := s.resolver().LookupSRV(ctx, service, "tcp", host)
		return err
	}
	require.Error(t, lookUp(t.Context(), "http", "cluster.db.test."))
	require.Error(t, lookUp(t.Context(), "mongodb", "no.test."))
	require.Contains(t, s.decisions(), "DNS no.test:0 false")
	require.Empty(t, w.asked())

	require.NoError(t, lookUp(t.Context(), "mongodb", "cluster.db.test."))
	texts, err := s.resolver().LookupTXT(t.Context(), "cluster.db.test.")
	require.NoError(t, err)
	require.Equal(t, []string{"replicaSet=a"}, texts)
	conn := s.connect("tcp", "shard.db.test:7")
	requireEcho(t, conn)
	s.requireReset("shard.db.test:8", "")
	_, err = s.lookup("udp", "other.test")
	require.Error(t, err, "it is outside the domain")

	s.update(&eipv1.EgressUpdateParams{Destinations: allow()})
	requireCut(t, conn)
}
