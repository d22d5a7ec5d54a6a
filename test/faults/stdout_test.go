//go:build linux

package faults

import (
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

// runCLI returns its exit code and stderr.
func runCLI(t *testing.T, stdout io.Writer, args ...string) (int, string) {
	t.Helper()
	launch := harness.Prepare(t, harness.Config{})
	cmd := exec.CommandContext(harness.Context(t), harness.Binary(t, "a13n-sandbox"), args...)
	cmd.Env, cmd.Dir = slices.Concat(launch.Cmd.Env, []string{"HOME=" + launch.Cmd.Dir}), launch.Workspace
	cmd.Stdout, cmd.Stderr = stdout, launch.Log
	_ = cmd.Run() // the code says it all
	return cmd.ProcessState.ExitCode(), launch.Log.String()
}

// pipes are a Conn whose two ends the test holds.
type pipes struct {
	*wire.Stream
	io.Closer
}

func TestADaemonWhoseStdoutClosesSaysSoAndEndsItsWork(t *testing.T) {
	t.Parallel()
	launch, nap := harness.Prepare(t, harness.Config{}), harness.NewNap()
	stdin, err := launch.Cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := launch.Cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, launch.Cmd.Start())
	defer launch.Cmd.Process.Kill() //nolint:errcheck // it has usually exited
	// Closing the Device closes stdout alone, so that no end of input stops the daemon.
	stream := wire.NewStream(stdout, stdin, wire.MessageLimits{ControlBytes: 1 << 20, DataBytes: 1 << 20})
	device, err := client.Connect(harness.Context(t), pipes{stream, stdout}, client.Options{})
	require.NoError(t, err)
	s := (&harness.Daemon{Launch: launch, Device: device}).Open(t)
	s.Spawn(t, harness.Sh(string(nap)))
	nap.Await(t, 1)
	path := s.Write(t, "a", oldText)
	_, err = s.FileOpenWriter(s.Ctx, &eipv1.FileOpenWriterParams{Path: path, Mode: eipv1.WriteMode_REPLACE})
	require.NoError(t, err)

	require.NoError(t, device.Close())
	harness.Until(t, "the daemon finds that nobody reads", func() bool {
		return stream.WriteMessage(wire.ControlMessage, []byte("{}"), nil) != nil
	})
	require.Error(t, launch.Cmd.Wait())
	assert.Equal(t, 1, launch.Cmd.ProcessState.ExitCode())
	assert.Regexp(t, "a13n-envd failed: .*stdout.*broken pipe", launch.Log.String())
	assert.Zero(t, nap.Count())
	assert.Equal(t, []string{"a"}, s.Names(t))
	assert.True(t, oldText == read(t, path))
}

func TestADaemonRefusesToServeNobody(t *testing.T) {
	t.Parallel()
	launch := harness.Prepare(t, harness.Config{Launcher: []string{"sh", "-c", `exec "$@" >&-`, "sh"}})
	_, err := launch.Cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, launch.Cmd.Start())
	defer launch.Cmd.Process.Kill() //nolint:errcheck // it has usually exited
	harness.Until(t, "the daemon refuses", func() bool { return strings.Contains(launch.Log.String(), "stdout is closed") })
	require.Error(t, launch.Cmd.Wait())
	assert.NotContains(t, launch.Log.String(), "serving")
}

func TestTheCLIEndsACommandWhoseOutputNobodyReads(t *testing.T) {
	t.Parallel()
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, reader.Close())
	nap := harness.NewNap()
	code, complaint := runCLI(t, writer, "exec", "--local", "--", "sh", "-c", "setsid "+string(nap)+" & yes")
	assert.Equal(t, 141, code, "as for any program in a pipeline")
	assert.Empty(t, complaint)
	assert.Zero(t, nap.Count())
}
