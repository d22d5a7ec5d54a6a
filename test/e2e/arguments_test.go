//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

func TestACommandTakesTheArgumentsAndVariablesThatLinuxDoes(t *testing.T) {
	t.Parallel()
	harness.Over(t, append([]harness.Carrier{harness.Stdio}, harness.Networked...), func(t *testing.T) {
		// This stack limit, the usual one, gives 2 MiB. An argument costs 9 bytes more than its length.
		s := harness.Open(t, harness.Config{Ordinary: true, Launcher: []string{"sh", "-c", `ulimit -s 8192 && exec "$@"`, "sh"}})
		counting := func(count, length int) *eipv1.CommandRequest {
			return client.Argv("sh", append([]string{"-c", "echo $#", "sh"}, slices.Repeat([]string{strings.Repeat("x", length)}, count)...)...)
		}
		require.Equal(t, "16\n", s.Stdout(t, counting(16, 120_000)))
		require.Equal(t, "140000\n", s.Stdout(t, counting(140_000, 1)))

		request := harness.Sh("echo $V1999")
		request.Environment = &eipv1.CommandEnvironment{Set: map[string]string{}}
		for i := range 2000 {
			request.Environment.Set[fmt.Sprint("V", i)] = "set"
		}
		require.Equal(t, "set\n", s.Stdout(t, request))

		refused := try(s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: counting(18, 120_000)}))
		refused.fails(t, eipv1.ErrorType_COMMAND_START_FAILED)
		require.ErrorContains(t, refused.err, "a quarter of the stack limit")
	})
}
