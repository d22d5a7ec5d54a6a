//go:build linux

package interactive

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

func TestMain(m *testing.M) {
	if os.Getenv(serveVariable) != "" {
		serve()
		return
	}
	harness.Main(m)
}

var newest = client.Options{Version: eipv1.Version_EIP_0_4, Extensions: true}

func overEveryCarrier(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	harness.Over(t, append([]harness.Carrier{harness.Stdio}, harness.Networked...), test)
}

func open(t *testing.T, config harness.Config) *harness.Session {
	config.Version, config.Extensions = cmp.Or(config.Version, newest.Version), true
	return harness.Open(t, config)
}

// An outcome is what a call returned, to be judged in the same line.
type outcome[T any] struct {
	result T
	err    error
}

func try[T any](result T, err error) outcome[T] { return outcome[T]{result, err} }

func (o outcome[T]) ok(t *testing.T) T {
	t.Helper()
	require.NoError(t, o.err)
	return o.result
}

func (o outcome[T]) fails(t *testing.T, want eipv1.ErrorType_Enum) {
	t.Helper()
	require.Equal(t, want.String(), wire.TypeOf(o.err).String(), "error: %v", o.err)
}

func noise(n int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), n) }

func seq(last int, newline string) string {
	var lines strings.Builder
	for i := 1; i <= last; i++ {
		fmt.Fprint(&lines, i, newline)
	}
	return lines.String()
}

func awaitText(t *testing.T, log fmt.Stringer, text string) {
	t.Helper()
	harness.Until(t, fmt.Sprintf("%q shows", text), func() bool { return strings.Contains(log.String(), text) })
}

// A cli is one run of a13n-sandbox.
type cli struct {
	*exec.Cmd
	stdout, stderr *harness.Log
}

func newCLI(t *testing.T, args ...string) *cli {
	c := &cli{exec.CommandContext(harness.Context(t), harness.Binary(t, "a13n-sandbox"), args...), harness.NewLog(t), harness.NewLog(t)}
	c.Env = []string{"PATH=/usr/bin:/bin", "TMPDIR=" + harness.Directory(t), harness.RaceSettings}
	c.Dir, c.Stdout, c.Stderr = harness.Directory(t), c.stdout, c.stderr
	return c
}

// at returns a run of a command, which may be two words, against a daemon that listens.
func at(t *testing.T, server *harness.Server, command string, args ...string) *cli {
	return newCLI(t, slices.Concat(strings.Fields(command), []string{"--url", server.Endpoint.URL, "--token-file", server.TokenFile}, args)...)
}

func (c *cli) start(t *testing.T) *cli {
	require.NoError(t, c.Start())
	return c
}

func (c *cli) exitCode(t *testing.T) int {
	t.Helper()
	if c.Process == nil {
		c.start(t)
	}
	_ = c.Wait() // the code says it all
	return c.ProcessState.ExitCode()
}

// output returns the stdout of a run that must succeed.
func (c *cli) output(t *testing.T) string {
	t.Helper()
	require.Zero(t, c.exitCode(t), c.stderr)
	return c.stdout.String()
}

func (c *cli) fails(t *testing.T, cause string) {
	t.Helper()
	require.Equal(t, 125, c.exitCode(t), c.Args)
	require.Contains(t, c.stderr.String(), cause)
}
