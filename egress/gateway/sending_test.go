package gateway

import (
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDaemonHearsOfEachMessageBeforeItLeaves(t *testing.T) {
	events := make(chan string, 16)
	w := newWorld(t)
	w.serveWeb(func(w http.ResponseWriter, r *http.Request) {
		events <- "arrived"
		conn, err := websocket.Accept(w, r, nil)
		if !assert.NoError(t, err) {
			return
		}
		conn.SetReadLimit(-1)
		for _, _, err := conn.Read(r.Context()); err == nil; _, _, err = conn.Read(r.Context()) {
			events <- "arrived"
		}
	})
	s := w.open(allow("ok.test"), tokenFor("ok.test"))
	s.onSending.Store(new(func(host string) { events <- host }))
	requireNext := func() { require.Equal(t, []string{"ok.test", "arrived"}, []string{<-events, <-events}) }
	conn, _, err := websocket.Dial(t.Context(), "wss://ok.test/v1", &websocket.DialOptions{HTTPClient: s.client(false)}) //nolint:bodyclose // The connection owns it.
	require.NoError(t, err)
	requireNext()
	for _, size := range []int{0, 200, 1 << 17} {
		fragments, err := conn.Writer(t.Context(), websocket.MessageText)
		require.NoError(t, err)
		for range 2 {
			_, err = fragments.Write([]byte(strings.Repeat("x", size)))
			require.NoError(t, err)
		}
		require.NoError(t, fragments.Close())
		requireNext()
	}
	require.NoError(t, conn.Close(websocket.StatusNormalClosure, ""))
	require.Empty(t, events, "a control frame is no message")
}
