package client

import (
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// These tests script the other end, for what a sound daemon never does. The
// client meets the real one in test/e2e.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type pipeConn struct {
	*wire.Stream
	io.Closer
}

func newPipeConn(c net.Conn) pipeConn {
	return pipeConn{wire.NewStream(c, c, wire.MessageLimits{ControlBytes: 1 << 20, DataBytes: 1 << 20}), c}
}

// A peer plays the daemon, in the test's own goroutine.
type peer struct {
	pipeConn
	t       *testing.T
	dialect wire.Dialect
}

// meanwhile runs the client's side of an exchange. The function it returns waits for that.
func meanwhile(call func() error) func() error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return func() error { return <-done }
}

func connectToPeer(t *testing.T, version eipv1.Version_Enum) (*peer, *Session) {
	ours, theirs := net.Pipe()
	p := &peer{pipeConn: newPipeConn(theirs), t: t, dialect: wire.Newest}
	var device *Device
	connected := meanwhile(func() (err error) {
		device, err = Connect(t.Context(), newPipeConn(ours), Options{Version: version})
		return err
	})
	params := new(eipv1.InitializeParams)
	request := p.expect(params)
	var err error
	p.dialect, err = wire.Negotiate(params, eipv1.Version_UNSPECIFIED)
	require.NoError(t, err)
	p.answer(request, &eipv1.InitializeResult{ProtocolVersion: p.dialect.ProtocolVersion(), Device: someDevice()}, nil)
	require.NoError(t, connected())
	t.Cleanup(func() { require.NoError(t, device.Close()) })
	return p, device.JoinSession(&eipv1.SessionDescriptor{SessionId: "s", OwnerEpoch: 1})
}

func someDevice() *eipv1.DeviceDescriptor {
	limits := new(eipv1.Limits)
	for fields, i := limits.ProtoReflect().Descriptor().Fields(), 0; i < fields.Len(); i++ {
		limits.ProtoReflect().Set(fields.Get(i), protoreflect.ValueOfUint64(1<<20))
	}
	return &eipv1.DeviceDescriptor{
		DeviceId: "d", Generation: 1, PathStyle: eipv1.PathStyle_POSIX, DefaultWorkingDirectory: "/", Limits: limits,
		Lifecycle: &eipv1.Lifecycle{IdleTimeoutMs: 1 << 30, DisconnectGraceMs: 1},
		Boundary: &eipv1.Boundary{
			Sandbox: &eipv1.Sandbox{Mode: &eipv1.Sandbox_Disabled{Disabled: &eipv1.DisabledSandbox{}}},
			Egress:  eipv1.EgressMode_INHERIT, Backend: eipv1.Backend_NATIVE,
		},
	}
}

func (p *peer) read(want wire.MessageKind) []byte {
	p.t.Helper()
	kind, message, err := p.ReadMessage()
	require.NoError(p.t, err)
	require.Equal(p.t, want, kind)
	return message.Bytes
}

// expect reads a call of the method that takes params, and fills them.
func (p *peer) expect(params proto.Message) wire.Envelope {
	p.t.Helper()
	request, err := wire.ParseRequest(p.read(wire.ControlMessage))
	require.NoError(p.t, err)
	require.Equal(p.t, wire.MethodOf(params).GetName(), request.Method)
	require.NoError(p.t, wire.UnmarshalJSON(request.Params, p.dialect, params))
	return request.Envelope
}

func (p *peer) answer(request wire.Envelope, result proto.Message, err error) {
	require.NoError(p.t, p.WriteMessage(wire.ControlMessage, wire.AppendResponse(nil, p.dialect, request, result, err), nil))
}

func (p *peer) expectFrame(kind wire.FrameKind) {
	p.t.Helper()
	frame, err := wire.ParseFrame(p.read(wire.DataMessage))
	require.NoError(p.t, err)
	require.Equal(p.t, kind, frame.Kind)
}

func (p *peer) sendFrame(frame wire.Frame) {
	frame.Session, frame.Handle = "s", "h"
	require.NoError(p.t, p.WriteMessage(wire.DataMessage, frame.AppendHeader(nil), frame.Payload))
}
