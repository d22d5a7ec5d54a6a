package pairing

import (
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

// serve starts a daemon that dials h, which knows the token "right".
func serve(t *testing.T, h *host, tokenFile string) *daemon {
	h.admit("right")
	return start(t, []string{
		"A13N_ENVD_TRANSPORT=reverse_websocket",
		"A13N_ENVD_REVERSE_WS_URL=" + strings.Replace(h.URL, "http", "ws", 1) + "/socket",
		"A13N_ENVD_REVERSE_WS_CREDENTIAL_FILE=" + tokenFile,
	})
}

func TestACommandOutlivesItsConnection(t *testing.T) {
	t.Parallel()
	h, ctx, nap := newHost(t), harness.Context(t), harness.NewNap()
	d := serve(t, h, writeFile(t, "right\r\n"))
	conn := h.socket()
	session, err := h.greet(conn).OpenSession(ctx, client.SessionOptions{})
	require.NoError(t, err)
	go func() { _, _ = session.ShellExec(ctx, &eipv1.ShellExecParams{Request: harness.Sh(string(nap))}) }()
	nap.Await(t, 1)

	h.answer(nil, respond(http.StatusBadGateway, ""))
	conn.Abort()
	d.says("502 Bad Gateway")
	h.answer(nil, nil)
	_, err = h.device().AttachSession(ctx, session.Descriptor())
	require.NoError(t, err)
	assert.Equal(t, 1, nap.Count())
	d.stop()
	assert.Zero(t, nap.Count())
}

func TestTheTokenIsReadForEachDial(t *testing.T) {
	t.Parallel()
	h, tokenFile := newHost(t), writeFile(t, "right")
	d := serve(t, h, tokenFile)
	device := h.device()
	require.NoError(t, os.WriteFile(tokenFile, []byte("hunter2"), 0o600))
	require.NoError(t, device.Close())
	assert.NotContains(t, d.fails("the credential was refused: the Host answered 401"), "hunter2")
}

func TestAnUpgradeThatCannotMendEndsTheDaemon(t *testing.T) {
	t.Parallel()
	other := newHost(t)
	for reason, answer := range map[string]http.HandlerFunc{
		"redirect is never followed": http.RedirectHandler(other.URL+"/socket", http.StatusFound).ServeHTTP,
		"404 Not Found":              http.NotFound,
		"did not select the subprotocol": func(w http.ResponseWriter, r *http.Request) {
			if socket, err := websocket.Accept(w, r, nil); err == nil {
				_ = socket.CloseNow()
			}
		},
	} {
		h := newHost(t)
		h.answer(nil, answer)
		serve(t, h, writeFile(t, "right")).fails(reason)
	}
	_, dials := other.seen()
	assert.Zero(t, dials)
}

func TestBrokenFramingEndsTheDaemon(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		kind            wire.MessageKind
		message, reason string
	}{
		{wire.DataMessage, "EIPD", "frame"},
		{wire.DataMessage, strings.Repeat("x", 1<<20+1), "exceeds the limit"},
		{wire.ControlMessage, "\xff", "not UTF-8"},
	} {
		h := newHost(t)
		d := serve(t, h, writeFile(t, "right"))
		_ = h.socket().WriteMessage(c.kind, []byte(c.message), nil) // it may hang up first
		d.fails(c.reason)
	}
}

func TestAFailedGreetingIsAnsweredAndDialedAgain(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	serve(t, h, writeFile(t, "right"))
	conn := h.socket()
	require.NoError(t, conn.WriteMessage(wire.ControlMessage, []byte(`{"jsonrpc":"2.0","id":1,"method":"device.describe","params":{}}`), nil))
	_, answer, err := conn.ReadMessage()
	require.NoError(t, err)
	assert.Contains(t, string(answer.Bytes), "not_initialized")
	_, _, err = conn.ReadMessage()
	require.ErrorIs(t, err, io.EOF)
	h.device()
}
