//go:build linux

package harness

import (
	"errors"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// rawDialect is what a Raw speaks.
var rawDialect = wire.Dialect{Version: eipv1.Version_EIP_0_2}

// A Raw drives a daemon's stdio byte by byte, to send what no client would.
type Raw struct {
	*Launch
	// Device is set by Initialize, and Session by OpenSession.
	Device  *eipv1.DeviceDescriptor
	Session string

	t      testing.TB
	stdin  *os.File
	stream *wire.Stream
	lastID int64
	// What has been read, and not yet asked for.
	responses map[wire.ID]wire.Response
	frames    []wire.Frame
}

// StartRaw starts a daemon and sends it nothing.
func StartRaw(t testing.TB, config Config) *Raw {
	t.Helper()
	r := &Raw{Launch: Prepare(t, config), t: t, responses: map[wire.ID]wire.Response{}}
	theirStdin, stdin, err := os.Pipe()
	require.NoError(t, err)
	defer theirStdin.Close()
	stdout, theirStdout, err := os.Pipe()
	require.NoError(t, err)
	defer theirStdout.Close()
	require.NoError(t, stdin.SetDeadline(time.Now().Add(Patience)))
	require.NoError(t, stdout.SetDeadline(time.Now().Add(Patience)))

	r.Cmd.Stdin, r.Cmd.Stdout, r.Cmd.WaitDelay = theirStdin, theirStdout, Patience
	require.NoError(t, r.Cmd.Start())
	// These limits are a default client's, to which anything larger is fatal.
	r.stdin, r.stream = stdin, wire.NewStream(stdout, stdin, wire.MessageLimits{ControlBytes: 1 << 20, DataBytes: 1 << 20})
	t.Cleanup(func() {
		defer stdout.Close()
		r.CloseStdin()
		if r.Cmd.ProcessState == nil {
			assert.Zero(t, r.ExitCode(), "the daemon's exit code")
		}
	})
	return r
}

// OpenRaw starts a daemon, and opens a Session that is ready.
func OpenRaw(t testing.TB, config Config) *Raw {
	t.Helper()
	r := StartRaw(t, config)
	r.Initialize()
	r.OpenSession()
	r.Must(&eipv1.EnvironmentReadinessParams{Context: r.Fresh()}, new(eipv1.EnvironmentReadinessResult))
	return r
}

// Initialize greets the daemon.
func (r *Raw) Initialize() {
	r.t.Helper()
	result := new(eipv1.InitializeResult)
	r.Must(&eipv1.InitializeParams{SupportedProtocolVersions: []string{"0.2"}, Client: &eipv1.Software{Name: "raw", Version: "1"}}, result)
	r.Device = result.GetDevice()
}

// OpenSession opens a Session, and does not make it ready.
func (r *Raw) OpenSession() {
	r.t.Helper()
	result := new(eipv1.SessionOpenResult)
	r.Must(&eipv1.SessionOpenParams{ExpectedDeviceId: r.Device.GetDeviceId(), ExpectedGeneration: r.Device.GetGeneration(), ProtocolVersion: "0.2"}, result)
	r.Session = result.GetSession().GetSessionId()
}

// Fresh returns a call context with an operation ID that has not been used.
func (r *Raw) Fresh() *eipv1.CallContext {
	r.lastID++
	return &eipv1.CallContext{OperationId: fmt.Sprint("op-", r.lastID)}
}

// SendBytes writes to the daemon's stdin.
func (r *Raw) SendBytes(data string) {
	r.t.Helper()
	_, err := r.stdin.WriteString(data)
	require.NoError(r.t, err)
}

// Ask sends any text as a control message, and returns the next response.
func (r *Raw) Ask(text string) wire.Response {
	r.t.Helper()
	require.NoError(r.t, r.stream.WriteMessage(wire.ControlMessage, []byte(text), nil))
	for {
		for id, response := range r.responses {
			delete(r.responses, id)
			return response
		}
		require.NoError(r.t, r.read())
	}
}

// Send sends a call without waiting for its answer.
func (r *Raw) Send(params proto.Message) wire.ID {
	r.t.Helper()
	r.lastID++
	envelope := wire.Envelope{ID: wire.NumberID(r.lastID)}
	if wire.MethodOf(params).GetScope() == eipv1.Scope_SESSION {
		envelope.Session = r.Session
	}
	require.NoError(r.t, r.stream.WriteMessage(wire.ControlMessage, wire.AppendRequest(nil, rawDialect, envelope, params), nil))
	return envelope.ID
}

// Answer waits for the answer to a call, and fills result unless that is nil.
func (r *Raw) Answer(id wire.ID, result proto.Message) *eipv1.Error {
	r.t.Helper()
	for {
		if response, arrived := r.responses[id]; arrived {
			delete(r.responses, id)
			if response.Error == nil && result != nil {
				require.NoError(r.t, wire.UnmarshalJSON(response.Result, rawDialect, result))
			}
			return response.Error
		}
		require.NoError(r.t, r.read())
	}
}

// Must makes a call that must succeed.
func (r *Raw) Must(params, result proto.Message) {
	r.t.Helper()
	failure := r.Answer(r.Send(params), result)
	require.True(r.t, failure == nil, "%v", failure)
}

// Try makes a call and returns the type of its error, which is UNSPECIFIED on success.
func (r *Raw) Try(params proto.Message) eipv1.ErrorType_Enum {
	r.t.Helper()
	return r.Answer(r.Send(params), nil).GetData().GetErrorType()
}

// SendFrame sends a data frame, by default for the open Session.
func (r *Raw) SendFrame(frame wire.Frame) {
	r.t.Helper()
	if frame.Session == "" {
		frame.Session = r.Session
	}
	require.NoError(r.t, r.stream.WriteMessage(wire.DataMessage, frame.AppendHeader(nil), frame.Payload))
}

// Expect returns the next data frame, which must be of this kind and handle.
func (r *Raw) Expect(kind wire.FrameKind, handle string) wire.Frame {
	r.t.Helper()
	for len(r.frames) == 0 {
		require.NoError(r.t, r.read())
	}
	frame := r.frames[0]
	r.frames = r.frames[1:]
	require.Equal(r.t, kind, frame.Kind, "with status %v", frame.Status)
	require.Equal(r.t, handle, frame.Handle)
	return frame
}

// Unclaimed counts the messages that have been read and not asked for. After
// ExitCode it covers all that the daemon ever sent.
func (r *Raw) Unclaimed() int { return len(r.responses) + len(r.frames) }

func (r *Raw) read() error {
	kind, message, err := r.stream.ReadMessage()
	if err != nil {
		return err
	}
	if kind == wire.DataMessage {
		frame, err := wire.ParseFrame(message.Bytes)
		r.frames = append(r.frames, frame)
		return err
	}
	response, err := wire.ParseResponse(message.Bytes, rawDialect)
	r.responses[response.ID] = response
	return err
}

// CloseStdin sends the daemon EOF.
func (r *Raw) CloseStdin() { _ = r.stdin.Close() }

// ExitCode reads stdout to its end, and waits for the daemon.
func (r *Raw) ExitCode() int {
	r.t.Helper()
	err := r.read()
	for err == nil {
		err = r.read()
	}
	if !errors.Is(err, io.EOF) {
		r.t.Errorf("the daemon's stdout: %v", err)
		_ = r.Cmd.Process.Kill()
	}
	_ = r.Cmd.Wait() // the code says it all
	return r.Cmd.ProcessState.ExitCode()
}
