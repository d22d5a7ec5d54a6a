//go:build linux

package limits

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/pen"
)

type terminal struct{ *pen.Terminal }

func newTerminal(t *testing.T, name string) terminal {
	return terminal{pen.NewTerminal(t, name, harness.Unprivileged(t))}
}

func (m terminal) limited(t *testing.T) harness.Config {
	return penned(t, m.Own, harness.Config{
		Ordinary: true,
		Env:      []string{"A13N_ENVD_DEFAULT_WORKING_DIRECTORY=/", "XDG_RUNTIME_DIR=" + m.Runtime},
		JSON:     `{"confinement":{"read_only_root":true,"limits":{"memory_bytes":50000000}}}`,
	})
}

func (m terminal) requireRefusal(t *testing.T, cause string) {
	launch := harness.Prepare(t, m.limited(t))
	require.Error(t, launch.Cmd.Run())
	require.Contains(t, launch.Log.String(), cause)
	m.RequireUntouched(t)
}

func TestLimitsInATerminalsScopeGetAScopeOfTheirOwn(t *testing.T) {
	m := newTerminal(t, "terminal.scope")
	m.requireRefusal(t, "is not delegated")

	m.StartSystemd(t)
	s := harness.Open(t, m.limited(t))
	requireStopped(t, s, sh(hog), eipv1.Limit_MEMORY)
	require.Len(t, m.All.Holds("a13n-envd-*.scope"), 1)
	m.RequireUntouched(t)

	// Leaving the scope would lift this.
	require.NoError(t, os.WriteFile(m.Own.Directories[0]+"/memory.max", []byte("500M"), 0))
	m.requireRefusal(t, "is not delegated")
}

func TestAnotherProgramsProcessIsNeverMoved(t *testing.T) {
	newTerminal(t, "shared").requireRefusal(t, `("sleep"), which would have to be moved`)
}
