package wsconn

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"a13n-sandbox/proto/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var limits = wire.MessageLimits{ControlBytes: 100, DataBytes: 300_000}

func connect(t *testing.T) (daemon, host *Conn) {
	t.Helper()
	accepted := make(chan *Conn, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer token", r.Header.Get("Authorization"))
		conn, err := Accept(w, r, limits)
		assert.NoError(t, err)
		accepted <- conn
	}))
	defer server.Close()
	daemon, err := Dial(t.Context(), server.Client().Transport, server.URL, "token", limits)
	require.NoError(t, err)
	host = <-accepted
	t.Cleanup(func() {
		for _, conn := range []*Conn{daemon, host} {
			conn.Abort()
			assert.NoError(t, conn.Close())
		}
	})
	return daemon, host
}

func TestMessagesArriveWholeUpToTheirLimit(t *testing.T) {
	daemon, host := connect(t)
	for _, size := range []int{1, 4095, 4096, 4097, 32 << 10, 300_000} {
		want := bytes.Repeat([]byte("\xff234567"), size)[:size]
		for from, to := range map[*Conn]*Conn{daemon: host, host: daemon} {
			written := make(chan error)
			go func() { written <- from.WriteMessage(wire.DataMessage, want[:1], want[1:]) }()
			kind, got, err := to.ReadMessage()
			require.NoError(t, err)
			require.NoError(t, <-written)
			require.Equal(t, wire.DataMessage, kind)
			require.Equal(t, want, got.Bytes)
		}
	}
	require.NoError(t, host.WriteMessage(wire.ControlMessage, make([]byte, 101), nil))
	_, _, err := daemon.ReadMessage()
	require.ErrorIs(t, err, ErrProtocol)
}

func TestACutAtAnyByteDeliversNoPartOfAMessage(t *testing.T) {
	// Two fragments of one binary message. A daemon's have a mask, here of zeros.
	const fromHost, fromDaemon = "\x02\x02ab\x80\x02cd", "\x02\x82\x00\x00\x00\x00ab\x80\x82\x00\x00\x00\x00cd"
	for _, frames := range []string{fromHost, fromDaemon} {
		for sent := range len(frames) + 1 {
			to, from := connect(t)
			if frames == fromDaemon {
				to, from = from, to
			}
			_, err := io.WriteString(from.link, frames[:sent])
			require.NoError(t, err)
			from.Abort()
			if _, message, err := to.ReadMessage(); sent < len(frames) {
				require.ErrorIs(t, err, ErrLost, "after %d bytes", sent)
			} else {
				require.NoError(t, err)
				require.Equal(t, "abcd", string(message.Bytes))
			}
		}
	}
}

func TestPingIsAnsweredUntilCloseEndsBothReaders(t *testing.T) {
	daemon, host := connect(t)
	read := func(conn *Conn) <-chan error {
		done := make(chan error, 1)
		go func() {
			_, _, err := conn.ReadMessage()
			done <- err
		}()
		return done
	}
	atDaemon, atHost := read(daemon), read(host)
	require.NoError(t, daemon.Ping(t.Context()))
	require.NoError(t, daemon.Close())
	require.ErrorIs(t, <-atHost, io.EOF)
	require.Error(t, <-atDaemon)
	require.Error(t, daemon.Ping(t.Context()))
}
