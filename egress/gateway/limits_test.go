package gateway

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnOpeningThatNeverEndsReachesNoOrigin(t *testing.T) {
	w := newWorld(t)
	for _, port := range []string{":80", ":443"} {
		w.serveTCP(originIP+port, func(net.Conn) { t.Error("the origin was dialled") })
	}
	s := w.open(allow("ok.test"))
	// A hello of 65,535 bytes, in records of one.
	hello := append([]byte("\x16\x03\x01\x00\x04\x01\x00\xff\xff"), bytes.Repeat([]byte("\x16\x03\x01\x00\x01\x00"), maxOpening/6)...)
	for address, opening := range map[string]string{
		"ok.test:80":  "GET / HTTP/1.1\r\nHost: ok.test\r\nX: " + strings.Repeat("x", maxOpening),
		"ok.test:443": string(hello),
	} {
		conn := s.connect("tcp", address)
		_, _ = io.WriteString(conn, opening)
		_, _ = io.Copy(io.Discard, conn) // until the gateway hangs up
	}
	assert.Contains(t, s.decisions(), "the HTTP request cannot be read")
	assert.Contains(t, s.decisions(), "the TLS hello cannot be read")
}

func TestAnInterceptedHeadIsBoundedBothWays(t *testing.T) {
	long := strings.Repeat("x", 300<<10)
	w := newWorld(t)
	w.serveWeb(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Long"))
		w.Header().Set("Long", long)
	})
	client := w.open(allow("ok.test"), tokenFor("ok.test")).client(false)
	require.Equal(t, http.StatusBadGateway, fetch(t, client, "https://ok.test/").StatusCode)
	require.Equal(t, http.StatusRequestHeaderFieldsTooLarge, fetch(t, client, "https://ok.test/", "Long", long).StatusCode)
}
