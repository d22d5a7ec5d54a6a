//go:build linux

package faults

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

const undelivered = `a13n-envd failed: stopped with answers undelivered \(\d+\): draining timed out`

func TestADaemonThatStopsWithAnswersUnreadOnStdioFails(t *testing.T) {
	t.Parallel()
	r := harness.OpenRaw(t, harness.Config{})
	// The answer is larger than the pipe.
	r.Send(&eipv1.ShellExecParams{Context: r.Fresh(), Request: harness.Sh("head -c 99999 /dev/zero; head -c 99999 /dev/zero >&2; touch done")})
	harness.Until(t, "the command has run", func() bool { return len(r.Names(t)) > 0 })
	require.NoError(t, r.Cmd.Process.Signal(syscall.SIGTERM))
	require.Error(t, r.Cmd.Wait())
	require.Equal(t, 1, r.Cmd.ProcessState.ExitCode())
	require.Regexp(t, undelivered, r.Log.String())
}

func TestADaemonThatStopsWithAnswersUnreadOnANetworkFails(t *testing.T) {
	t.Parallel()
	harness.Over(t, harness.Networked, func(t *testing.T) {
		// The answer has to be larger than the sockets' buffers.
		const size = 12 << 20
		proxy := new(harness.Proxy)
		server := harness.Serve(t, harness.Config{Proxy: proxy, Limits: harness.Limits{"max_response_bytes": 4 * 2 * size, "max_output_preview_bytes": size}})
		s := server.Connect(t, client.Options{}).Open(t)
		go func() {
			_, _ = s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: harness.Sh(fmt.Sprintf("head -c %d /dev/zero; touch done; exec sleep 600", size))})
		}()
		harness.Until(t, "the command has written its output", func() bool { return len(s.Names(t)) > 0 })
		defer proxy.Hold()()
		server.Kill(syscall.SIGTERM)
		require.Equal(t, 1, server.Cmd.ProcessState.ExitCode())
		require.Regexp(t, undelivered, server.Log.String())
	})
}

func TestAHostThatLeavesAsTheDaemonStopsIsOwedNothing(t *testing.T) {
	t.Parallel()
	harness.Over(t, harness.Networked, func(t *testing.T) {
		server := harness.Serve(t, harness.Config{})
		daemon := server.Connect(t, client.Options{})
		s := daemon.Open(t)
		go func() {
			_, _ = s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: harness.Sh("touch started; exec sleep 600")})
		}()
		harness.Until(t, "the command runs", func() bool { return len(s.Names(t)) > 0 })
		require.NoError(t, server.Cmd.Process.Signal(syscall.SIGTERM))
		_ = daemon.Device.Close() // the daemon may have hung up first
		server.Kill(0)
		require.Zero(t, server.Cmd.ProcessState.ExitCode(), server.Log.String())
	})
}
