//go:build linux

package e2e

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

func TestRunStreamsMoreThanFitsAnyBuffer(t *testing.T) {
	t.Parallel()
	s, data := harness.Open(t, harness.Config{}), noise(18<<20)
	var stdout, stderr bytes.Buffer
	ended := try(s.Run(s.Ctx, harness.Sh("cat; echo done >&2; exit 4"), client.Streams{Stdin: bytes.NewReader(data), Stdout: &stdout, Stderr: &stderr})).ok(t)
	require.EqualValues(t, 4, ended.GetStatus().GetExitCode())
	require.True(t, bytes.Equal(data, stdout.Bytes()))
	require.Equal(t, "done\n", stderr.String())
	requireForeign(t, s, ended)
}

func TestRunTakesOneWriterForBothStreams(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	var both bytes.Buffer
	try(s.Run(s.Ctx, harness.Sh("head -c 2000000 /dev/zero & head -c 2000000 /dev/zero >&2; wait"), client.Streams{Stdout: &both, Stderr: &both})).ok(t)
	require.Equal(t, 4_000_000, both.Len())
}

func TestRunDoesNotWaitForInputThatIsNotWanted(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	silent, never := io.Pipe()
	defer never.Close()
	for range 20 {
		// Each Run gets an endless reader of its own, since a Read can outlast the Run that began it.
		for _, stdin := range []io.Reader{silent, rand.NewChaCha8([32]byte{})} {
			require.Equal(t, eipv1.Phase_EXITED, try(s.Run(s.Ctx, client.Argv("true"), client.Streams{Stdin: stdin})).ok(t).GetStatus().GetPhase())
		}
	}
}

func TestRunKillsACommandWhoseStreamsFail(t *testing.T) {
	t.Parallel()
	s, nap, broken := harness.Open(t, harness.Config{}), harness.NewNap(), errors.New("broken")
	failing := hook(func() error { return broken })
	for _, streams := range []client.Streams{{Stdin: failing}, {Stdout: failing}} {
		require.ErrorIs(t, try(s.Run(s.Ctx, napping(nap, "echo up; NAP"), streams)).err, broken)
		require.Zero(t, nap.Count())
	}
}

func TestEndingAContextEndsTheCommand(t *testing.T) {
	t.Parallel()
	s, nap := harness.Open(t, harness.Config{}), harness.NewNap()
	ctx, stop := context.WithCancel(s.Ctx)
	defer stop()
	called := meanwhile(func() (*eipv1.ShellExecResult, error) {
		return s.ShellExec(ctx, &eipv1.ShellExecParams{Request: napping(nap, "NAP")})
	})
	process := try(s.Start(ctx, napping(nap, "NAP"), client.Streams{})).ok(t)
	nap.Await(t, 2)
	stop()
	require.Equal(t, eipv1.Phase_CANCELLED, (<-called).ok(t).GetStatus().GetPhase())
	require.ErrorIs(t, try(process.Wait()).err, context.Canceled)
	require.Zero(t, nap.Count())
}

func TestARequestTooLargeCostsOnlyItself(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Limits: harness.Limits{"max_request_bytes": 8192}})
	try(s.FileWriteText(s.Ctx, &eipv1.FileWriteTextParams{Path: s.Path("a"), Mode: eipv1.WriteMode_CREATE, Text: strings.Repeat("x", 8192)})).
		fails(t, eipv1.ErrorType_INVALID_PARAMS)
	var count strings.Builder
	try(s.Run(s.Ctx, client.Argv("wc", "-c"), client.Streams{Stdin: bytes.NewReader(noise(50_000)), Stdout: &count})).ok(t)
	require.Equal(t, "50000\n", count.String())
}
