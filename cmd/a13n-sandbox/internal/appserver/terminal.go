package appserver

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/screen"
	"a13n-sandbox/cmd/internal/task"
	"a13n-sandbox/proto/client"
)

// A terminal is a WebSocket. Binary messages have its keys and its output, and text messages the two types below.
const (
	terminalProtocol = "terminal"
	// maxTerminalSide bounds the rows and the columns.
	maxTerminalSide = 1000
	// undrawnMessages of output may be on their way to the page's screen, and untypedMessages of keys wait for the program.
	undrawnMessages, untypedMessages = 32, 1024
	// keepingPause is how often the screen is noted while it changes, for whoever comes next.
	keepingPause = 5 * time.Second
)

// stepAtPrompt makes Bash end a step after each command that is typed, with that command as its label.
const stepAtPrompt = `[ ! -x /run/a13n-envd/step ] || /run/a13n-envd/step --label "$(HISTTIMEFORMAT= history 1 | sed '1s/^ *[0-9]*[ *] *//')"`

func terminalVariables() map[string]string {
	return map[string]string{"TERM": "xterm-256color", "COLORTERM": "truecolor"}
}

// The page's first notice opens the terminal. Each later one has either a Size, or nothing to say that a message has been drawn.
type notice struct {
	target
	// OfProgram chooses what run has started, in place of the shell.
	OfProgram bool        `json:"ofProgram"`
	Size      screen.Size `json:"size"`
}

func (n notice) size() screen.Size {
	return screen.Size{Rows: min(max(n.Size.Rows, 1), maxTerminalSide), Columns: min(max(n.Size.Columns, 2), maxTerminalSide)}
}

// A farewell is the last message. Without one, the page connects again.
type farewell struct {
	Ending string `json:"ending,omitempty"`
	Error  string `json:"error,omitempty"`
}

func (s *server) terminal(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{terminalProtocol}})
	if err != nil {
		return // Accept has answered
	}
	defer func() { _ = socket.Close(websocket.StatusNormalClosure, "") }() // the page has gone
	ctx := r.Context()
	var opening notice
	if wsjson.Read(ctx, socket, &opening) != nil {
		return
	}
	var last farewell
	if last.Ending, err = s.attend(ctx, socket, opening); err != nil {
		last.Error = err.Error()
	}
	if ctx.Err() == nil {
		_ = wsjson.Write(ctx, socket, last) // the page has gone
	}
}

// attend returns how the process has ended. If it fails, that runs on.
func (s *server) attend(ctx context.Context, socket *websocket.Conn, opening notice) (ending string, _ error) {
	box, err := opening.find(ctx, s.manager)
	if err != nil {
		return "", err
	} else if err := checkRunning(box); err != nil {
		return "", err
	}
	connection, err := box.Connect(ctx, sandbox.Use{Commands: !opening.OfProgram})
	if err != nil {
		return "", err
	}
	defer connection.Close()
	process, err := s.openProcess(ctx, box, connection, opening)
	if err != nil {
		return "", err
	}
	v := &viewer{socket: socket, process: process, undrawn: make(chan struct{}, undrawnMessages), screen: screen.New(opening.size())}
	return v.run(ctx, opening.size())
}

func (s *server) openProcess(ctx context.Context, box *sandbox.Sandbox, connection *sandbox.Connection, opening notice) (*task.Process, error) {
	if opening.OfProgram {
		return task.FindProcess(ctx, box, connection)
	}
	variables := terminalVariables()
	if box.KeepsSteps {
		variables["PROMPT_COMMAND"] = stepAtPrompt
	}
	return task.OpenShell(ctx, box, connection, []string{"/bin/sh", "-c", run.PickShell + `exec "$SHELL"`}, opening.size(), variables)
}

// A viewer shows a process to one page. Like the console, it passes on only what package screen lets through.
type viewer struct {
	socket  *websocket.Conn
	process *task.Process
	// undrawn has an item for each message that the page has yet to draw.
	undrawn chan struct{}

	mu     sync.Mutex
	screen *screen.Screen
	// offset is how much of the output screen has taken, and kept is when it was last noted.
	offset uint64
	kept   time.Time
}

func (v *viewer) run(parent context.Context, size screen.Size) (ending string, _ error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	output := new(writerFunc(func(output []byte) error { return v.send(ctx, v.take(output)) }))
	streams := client.Streams{Stdout: output, Stderr: output, Gap: v.skip}
	keys, typist := io.Pipe()
	// An end of input would reach the program as Ctrl-D.
	defer typist.CloseWithError(context.Canceled)
	if v.process.Terminal == nil {
		keys.Close() // its input belongs to whoever started it
	} else {
		replay, err := v.process.Replay(ctx)
		if err != nil {
			return "", err
		}
		v.screen, v.offset, streams.Stdin, streams.Stderr = replay.Screen, replay.Offset, keys, nil
		v.screen.Resize(size)
		if err := v.send(ctx, v.screen.Paint()); err != nil {
			return "", err
		}
		v.process.Resize(ctx, size, replay.HasGap)
		defer func() {
			v.mu.Lock()
			defer v.mu.Unlock()
			v.keep()
		}()
	}
	joined := v.process.Session.Join(ctx, v.process.Info, v.offset, streams)
	// It ends as the socket closes. To cancel its read would close that before the farewell.
	go func() {
		defer cancel()
		v.listen(parent, typist)
	}()
	ended, err := joined.Wait()
	if err != nil {
		return "", err
	}
	return run.DescribeEnding(ended), v.process.RecordEnd(parent)
}

func (v *viewer) listen(ctx context.Context, typist io.Writer) {
	// Apart, so that a program which reads no keys does not hold up the notices.
	typed := make(chan []byte, untypedMessages)
	defer close(typed)
	go func() {
		for keys := range typed {
			_, _ = typist.Write(keys) // the program has ended
		}
	}()
	for {
		kind, message, err := v.socket.Read(ctx)
		var n notice
		switch {
		case err != nil:
			return
		case kind == websocket.MessageBinary:
			typed <- message
		case json.Unmarshal(message, &n) != nil:
			return
		case n.Size != screen.Size{}:
			v.resize(ctx, n.size())
		case len(v.undrawn) > 0:
			<-v.undrawn
		}
	}
}

func (v *viewer) resize(ctx context.Context, size screen.Size) {
	v.mu.Lock()
	v.screen.Resize(size)
	v.keep()
	v.mu.Unlock()
	v.process.Resize(ctx, size, false)
}

// keep is called with mu.
func (v *viewer) keep() {
	if v.kept = time.Now(); v.process.Terminal != nil {
		v.process.KeepScreen(v.screen, v.offset)
	}
}

// take returns what the page may have of output.
func (v *viewer) take(output []byte) []byte {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.offset += uint64(len(output)); v.process.Terminal == nil {
		output = bytes.ReplaceAll(output, []byte("\n"), []byte("\r\n"))
	}
	passed := bytes.Clone(v.screen.Take(output))
	if time.Since(v.kept) > keepingPause {
		v.keep()
	}
	return passed
}

func (v *viewer) skip(missing uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.offset += missing
}

// send waits while the page is far behind, since a browser takes messages faster than it draws them.
func (v *viewer) send(ctx context.Context, output []byte) error {
	select {
	case v.undrawn <- struct{}{}:
		return v.socket.Write(ctx, websocket.MessageBinary, output)
	case <-ctx.Done():
		return ctx.Err()
	}
}

type writerFunc func([]byte) error

func (f writerFunc) Write(p []byte) (int, error) { return len(p), f(p) }
