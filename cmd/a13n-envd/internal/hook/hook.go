// Package hook is the program by which a command asks its daemon for a step:
//
//	step [--tool FIELD] [--input FIELD] [--label TEXT]
//
// An agent runs it after each tool call, with JSON on stdin. Each FIELD names a member of that.
package hook

import (
	"encoding/json"
	"flag"
	"io"
	"net"
	"os"
	"path"
	"time"

	"a13n-sandbox/session"
)

const (
	// maxEventBytes has room for a tool's whole output, which some agents include.
	maxEventBytes = 64 << 20
	// eventPatience bounds the wait for the event, in case an agent leaves stdin open and writes nothing.
	eventPatience = 2 * time.Second
)

// Requested reports whether the process was started under the hook's name.
func Requested(program string) bool { return path.Base(program) == path.Base(session.HookProgram) }

// Run returns once the step is recorded. It reports no failure, since an agent would show that to its model, or stop.
func Run(args []string) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	tool, input, text := flags.String("tool", "", ""), flags.String("input", "", ""), flags.String("label", "", "")
	_ = flags.Parse(args) // a step without a label is still a step
	var event map[string]json.RawMessage
	if *tool != "" || *input != "" {
		event = readEvent()
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: session.HookSocket})
	if err != nil {
		return
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, label(*text, event[*tool], event[*input]))
	_ = conn.CloseWrite()
	_, _ = io.Copy(io.Discard, conn)
}

// readEvent reads a JSON object from stdin, and returns nil for anything else.
func readEvent() map[string]json.RawMessage {
	read := make(chan map[string]json.RawMessage, 1)
	go func() {
		var event map[string]json.RawMessage
		_ = json.NewDecoder(io.LimitReader(os.Stdin, maxEventBytes)).Decode(&event)
		read <- event
	}()
	select {
	case event := <-read:
		return event
	case <-time.After(eventPatience):
		return nil
	}
}
