//go:build linux

package sandboxes

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// modelAnswer is one word, since a terminal program may draw a space as a move of the cursor.
const modelAnswer = "TheRealKeyArrived"

// answerAsModel streams modelAnswer to a request that has the key.
func (a *api) answerAsModel(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("x-api-key") != a.key {
		http.Error(w, "wrong key", http.StatusUnauthorized)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range [][2]string{
		{"message_start", `,"message":{"id":"msg_1","type":"message","role":"assistant","model":"mock","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`},
		{"content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`},
		{"content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":"` + modelAnswer + `"}`},
		{"content_block_stop", `,"index":0`},
		{"message_delta", `,"delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":1}`},
		{"message_stop", ""},
	} {
		_, _ = fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", event[0], event[1])
	}
}

// requireModelAnswers runs the CLI on a terminal, and types nothing but typed. Claude Code sends the prompt
// in its arguments only once it has no question left, so the answer shows that it asked none.
func (u user) requireModelAnswers(typed string, args ...string) {
	u.t.Helper()
	cmd := u.command(args...)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120})
	require.NoError(u.t, err)
	ctx := harness.Context(u.t)
	go func() {
		<-ctx.Done()
		_ = cmd.Process.Kill() // which ends the read below
	}()
	defer func() {
		_ = terminal.Close() // hangs up
		_ = cmd.Wait()
	}()
	_, err = terminal.WriteString(typed)
	require.NoError(u.t, err)
	var shown strings.Builder
	for buffer := make([]byte, 4096); !strings.Contains(shown.String(), modelAnswer); {
		n, err := terminal.Read(buffer)
		shown.Write(buffer[:n])
		require.NoError(u.t, err, "%q showed %q", args, shown.String())
	}
}
