//go:build linux

package harness

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Daemon is a running daemon with a client connected.
type Daemon struct {
	*Launch
	*client.Device
	// stop ends a daemon that would outlive its connection.
	stop func() error
}

// Close disconnects, and returns once the daemon has exited.
func (d *Daemon) Close() error { return errors.Join(d.Device.Close(), d.stop()) }

// Start starts a daemon and connects to it. It alone knows the carrier, so a
// test that starts here holds for any.
func Start(t testing.TB, config Config) *Daemon {
	t.Helper()
	options := client.Options{Version: config.Version, Extensions: config.Extensions}
	if cmp.Or(config.Carrier, CarrierOf(t)) != Stdio {
		return Serve(t, config).Connect(t, options)
	}
	launch := Prepare(t, config)
	device, err := client.Start(Context(t), launch.Cmd, options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, device.Close(), "the daemon's exit") })
	return &Daemon{launch, device, func() error { return nil }}
}

// A Session is an open Session, with shorthands that fail the test on any error.
type Session struct {
	*client.Session
	*Launch
	Daemon *Daemon
	// Ctx is for the test's own calls.
	Ctx context.Context
}

// Open starts a daemon and opens a Session on it.
func Open(t testing.TB, config Config) *Session {
	t.Helper()
	return Start(t, config).Open(t)
}

// Open opens a Session.
func (d *Daemon) Open(t testing.TB) *Session {
	t.Helper()
	ctx := Context(t)
	session, err := d.OpenSession(ctx, client.SessionOptions{})
	require.NoError(t, err)
	return &Session{session, d.Launch, d, ctx}
}

// Sh returns a request to run a script under /bin/sh.
func Sh(script string) *eipv1.CommandRequest { return client.Shell("default", script) }

// Exec runs a command to its end, whatever that is.
func (s *Session) Exec(t testing.TB, request *eipv1.CommandRequest) *eipv1.ShellExecResult {
	t.Helper()
	result, err := s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: request})
	require.NoError(t, err)
	return result
}

// Stdout returns the output of a command that must succeed.
func (s *Session) Stdout(t testing.TB, request *eipv1.CommandRequest) string {
	t.Helper()
	result := s.Exec(t, request)
	require.Equal(t, eipv1.Phase_EXITED, result.GetStatus().GetPhase())
	require.Zero(t, result.GetStatus().GetExitCode(), "stderr: %s", result.GetOutput().GetStderr().GetPreview())
	return string(s.ReadAll(t, result.GetOutput().GetStdout()))
}

// Sh returns the output of a script that must succeed.
func (s *Session) Sh(t testing.TB, script string) string {
	t.Helper()
	return s.Stdout(t, Sh(script))
}

// Spawn starts a command in the background.
func (s *Session) Spawn(t testing.TB, request *eipv1.CommandRequest) *eipv1.ProcessInfo {
	t.Helper()
	result, err := s.ProcessStart(s.Ctx, &eipv1.ProcessStartParams{Request: request})
	require.NoError(t, err)
	return result.GetProcess()
}

// Await waits until a process and its group are gone.
func (s *Session) Await(t testing.TB, process *eipv1.ProcessInfo) *eipv1.ProcessInfo {
	t.Helper()
	result, err := s.ProcessWait(s.Ctx, &eipv1.ProcessWaitParams{Handle: process.GetHandle(), Condition: eipv1.WaitCondition_TREE_CLEANED})
	require.NoError(t, err)
	return result.GetProcess()
}

// Page waits for output at an offset, or for its end.
func (s *Session) Page(t testing.TB, stream *eipv1.OutputInfo, offset int) *eipv1.OutputReadResult {
	t.Helper()
	page, err := s.OutputRead(s.Ctx, &eipv1.OutputReadParams{
		Reference: stream.GetReference(), StartOffset: uint64(offset), WaitMs: uint64(2 * Patience.Milliseconds()),
	})
	require.NoError(t, err)
	return page
}

// ReadAll reads a stream to its end, holding each page to what strict clients demand.
func (s *Session) ReadAll(t testing.TB, stream *eipv1.OutputInfo) []byte {
	t.Helper()
	var data []byte
	for {
		page := s.Page(t, stream, len(data))
		info := page.GetOutput()
		require.EqualValues(t, len(data), page.GetStartOffset())
		data = append(data, page.GetData()...)
		require.EqualValues(t, len(data), page.GetNextOffset())
		require.LessOrEqual(t, page.GetNextOffset(), info.GetRetainedBytes())
		require.LessOrEqual(t, info.GetRetainedBytes(), info.GetProducedBytes())
		require.GreaterOrEqual(t, info.GetRetainedBytes(), stream.GetRetainedBytes())
		require.True(t, bytes.HasPrefix(info.GetPreview(), stream.GetPreview()), "the preview only grows")
		require.True(t, info.GetProducerComplete() || !info.GetContentComplete(), "content is complete only at the end")
		if info.GetProducerComplete() && page.GetNextOffset() == info.GetRetainedBytes() {
			return data
		}
		require.NotEmpty(t, page.GetData())
		stream = info
	}
}
