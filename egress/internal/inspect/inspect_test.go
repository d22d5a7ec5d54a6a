package inspect

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

type recorder struct {
	net.Conn
	written []byte
}

func (r *recorder) Read([]byte) (int, error) { return 0, io.EOF }

func (r *recorder) Write(p []byte) (int, error) {
	r.written = append(r.written, p...)
	return len(p), nil
}

func hello(t testing.TB, name string) []byte {
	var r recorder
	require.ErrorIs(t, tls.Client(&r, &tls.Config{ServerName: name}).Handshake(), io.EOF)
	return r.written
}

func trickle(data []byte) *bufio.Reader {
	return bufio.NewReader(iotest.OneByteReader(bytes.NewReader(data)))
}

func TestAHelloSplitOverRecordsStillShowsItsName(t *testing.T) {
	const recordHeader, cut = 5, 40
	whole := hello(t, "ok.test")
	var split []byte
	for _, part := range [][]byte{whole[recordHeader:cut], whole[cut:]} {
		split = append(append(split, handshakeRecord, 3, 1, byte(len(part)>>8), byte(len(part))), part...)
	}
	r := trickle(split)
	require.True(t, IsTLS(r))
	name, err := ServerName(r)
	require.NoError(t, err)
	require.Equal(t, "ok.test", name)
}

func FuzzHello(f *testing.F) {
	f.Add(hello(f, "ok.test"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := trickle(data)
		if IsTLS(r) {
			_, _ = ServerName(r)
		}
		rest, err := io.ReadAll(r)
		require.NoError(t, err)
		require.Equal(t, string(data), string(rest), "nothing is consumed")
	})
}

const conversation = "POST / HTTP/1.1\r\nHost: one\r\nContent-Length: 18\r\n\r\nGET / HTTP/1.1\r\n\r\n" +
	"\r\nPOST / HTTP/1.1\r\nHost: two\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nhi\r\n0\r\nLate: 1\r\n\r\n" +
	"GET http://three/ HTTP/1.0\nHost: ignored\n\n" +
	"\x81\x80 a WebSocket frame"

// follow forwards data as the gateway does, and returns the hosts that it names.
func follow(t *testing.T, data string) (hosts []string) {
	var out strings.Builder
	for r := trickle([]byte(data)); ; {
		request, err := PeekRequest(r)
		if err == nil && request != nil {
			hosts = append(hosts, request.Host)
			err = request.Forward(&out, r)
		} else if err == nil {
			_, err = r.WriteTo(&out)
			require.NoError(t, err)
			require.Equal(t, data, out.String())
			return hosts
		}
		if err != nil {
			require.True(t, strings.HasPrefix(data, out.String()))
			return nil
		}
	}
}

func TestEveryRequestIsSeenAndNoneIsChanged(t *testing.T) {
	require.Equal(t, []string{"one", "two", "three"}, follow(t, conversation))
}

func TestAnOddMethodDoesNotHideTheRequestsAfterIt(t *testing.T) {
	require.Equal(t, []string{"one", "two"}, follow(t, "0 / HTTP/1.1\r\nHost: one\r\n\r\nGET / HTTP/1.1\r\nHost: two\r\n\r\n"))
}

func FuzzRequests(f *testing.F) {
	f.Add(conversation)
	f.Fuzz(func(t *testing.T, data string) { follow(t, data) })
}
