package health

import (
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// serve returns the address that the log gives.
func serve(t *testing.T, timeout time.Duration) (string, io.Closer) {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	server, err := start("127.0.0.1:0", func() bool { return true }, zap.New(core), timeout)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	require.Len(t, logs.All(), 1)
	require.Equal(t, "health listening", logs.All()[0].Message)
	return logs.All()[0].ContextMap()["address"].(string), server
}

func send(t *testing.T, address, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, text)
	require.NoError(t, err)
	return conn
}

// drain returns all that comes before the server hangs up.
func drain(t *testing.T, conn net.Conn) string {
	t.Helper()
	text, err := io.ReadAll(conn)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	return string(text)
}

func ask(t *testing.T, address, request string) string {
	t.Helper()
	return drain(t, send(t, address, request+" HTTP/1.1\r\nHost: envd\r\n\r\n"))
}

func TestRoutes(t *testing.T) {
	address, _ := serve(t, time.Hour)
	for request, status := range map[string]int{
		"GET /healthz": 200, "GET /ping?from=probe": 200, "HEAD /healthz": 200,
		"POST /healthz": 405, "DELETE /ping": 405,
		"GET /": 404, "GET /metrics": 404, "GET /healthz/": 404, "POST /eip": 404, "OPTIONS *": 404,
	} {
		assert.Contains(t, ask(t, address, request), http.StatusText(status)+"\r\n", request)
	}
	assert.Regexp(t, "\r\n\r\nok\n$", ask(t, address, "GET /ping"))
	assert.Regexp(t, "\r\n\r\n$", ask(t, address, "HEAD /ping"))
	assert.Contains(t, ask(t, address, "PUT /ping"), "Allow: GET, HEAD\r\n")
	assert.Contains(t, ask(t, address, "GET /ping?"+strings.Repeat("x", 2*maxHeaderBytes)), " 431 ")
}

func TestSlowPeersAreDropped(t *testing.T) {
	address, _ := serve(t, 10*time.Millisecond)
	for _, text := range []string{"", "GET /ping HTTP/1.1\r\nHo", "POST /ping HTTP/1.1\r\nHost: envd\r\nContent-Length: 9\r\n\r\nx"} {
		assert.NotContains(t, drain(t, send(t, address, text)), "200 OK")
	}
}

func TestSilentPeersCannotFailAProbe(t *testing.T) {
	address, _ := serve(t, time.Hour)
	oldest := send(t, address, "")
	for range maxPeers - 1 {
		send(t, address, "")
	}
	assert.Contains(t, ask(t, address, "GET /healthz"), "200 OK")
	assert.Empty(t, drain(t, oldest))
}

func TestCloseHangsUp(t *testing.T) {
	address, server := serve(t, time.Hour)
	silent := send(t, address, "")
	require.Contains(t, ask(t, address, "GET /ping"), "200 OK") // so the silent one has been accepted
	require.NoError(t, server.Close())
	assert.Empty(t, drain(t, silent))
}

func TestABadAddressIsNamed(t *testing.T) {
	taken, _ := serve(t, time.Hour)
	for bind, cause := range map[string]string{"localhost:0": "numeric", "": "numeric", taken: "address already in use"} {
		_, err := Start(bind, nil, zap.NewNop())
		assert.ErrorContains(t, err, bind)
		assert.ErrorContains(t, err, cause)
	}
}
