//go:build linux

package faults

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

const noSpace = "no space left on device"

var everyCarrier = append([]harness.Carrier{harness.Stdio}, harness.Networked...)

func TestAWorkspaceThatTakesNoWritesLosesNothing(t *testing.T) {
	t.Parallel()
	harness.Over(t, everyCarrier, func(t *testing.T) {
		workspace := newDisk(t)
		d, s := newDesk(t, string(workspace)), harness.Open(t, harness.Config{Extensions: true})
		for _, fault := range []struct {
			begin func(*testing.T) func()
			cause string
			kind  eipv1.ErrorType_Enum
		}{
			{workspace.fill, noSpace, eipv1.ErrorType_PROVIDER_UNAVAILABLE},
			{workspace.protect, "read-only file system", eipv1.ErrorType_DENIED},
		} {
			end := fault.begin(t)
			for _, w := range writes {
				assertFails(t, w.name, d.do(s, w), fault.cause, fault.kind)
				require.False(t, d.isNew(t, w), w.name)
			}
			require.Empty(t, d.litter(t))
			require.Equal(t, "the last\n", s.Sh(t, "tail -n 1 "+workspace.path("replace")))
			end()
			d.requireAllWork(t, s)
		}
	})
}

func TestAFullRuntimeDirectoryNeverPassesPartOfAnOutputForAll(t *testing.T) {
	t.Parallel()
	runtime := newDisk(t)
	s := harness.Open(t, harness.Config{Extensions: true, Env: []string{"A13N_ENVD_RUNTIME_DIR=" + runtime.path("run")}})
	const large = "seq 100000"
	whole := s.Sh(t, large)
	kept := s.Exec(t, harness.Sh(large)).GetOutput().GetStdout()

	free := runtime.fill(t)
	_, err := s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: harness.Sh(large)})
	assertFails(t, "shell.exec", err, noSpace, eipv1.ErrorType_UNKNOWN_OUTCOME)
	part := wire.AsError(err).GetData().GetOutput().GetStdout()
	assert.False(t, part.GetContentComplete())
	assert.True(t, strings.HasPrefix(whole, string(s.ReadAll(t, part))))

	var streamed strings.Builder
	ended, err := s.Run(s.Ctx, harness.Sh(large), client.Streams{Stdout: &streamed})
	if streamed.String() != whole {
		assert.ErrorContains(t, err, noSpace, "%v", ended.GetStatus())
	}
	assert.Equal(t, "small\n", s.Daemon.Open(t).Sh(t, "echo small"))
	assert.True(t, whole == string(s.ReadAll(t, kept)), "earlier output is kept")

	free()
	assert.True(t, whole == s.Sh(t, large))
}

func TestAFullStateDirectoryLeavesNoHalfOfAnIdentity(t *testing.T) {
	t.Parallel()
	state := newDisk(t)
	config := harness.Config{Carrier: harness.Stdio, Env: []string{"A13N_ENVD_STATE_DIR=" + state.path("state")}}
	free := state.fill(t)
	_, err := client.Start(harness.Context(t), harness.Prepare(t, config).Cmd, client.Options{})
	require.ErrorContains(t, err, noSpace)
	assert.ErrorContains(t, err, state.path("state"))
	assert.NotContains(t, err.Error(), "that this user can write", "which is not the remedy")
	assert.Empty(t, names(t, state.path("state")))

	free()
	id := harness.Start(t, config).Descriptor().GetDeviceId()
	state.fill(t)
	assert.Equal(t, id, harness.Start(t, config).Descriptor().GetDeviceId(), "a later start needs no room")
}

func TestTheCLISaysThatItsOutputHasNoRoom(t *testing.T) {
	t.Parallel()
	local := newDisk(t)
	local.fill(t)
	output, err := os.Create(local.path("output"))
	require.NoError(t, err)
	defer output.Close()
	code, complaint := runCLI(t, output, "exec", "--local", "--", "echo", "lost")
	assert.Equal(t, 125, code)
	assert.Contains(t, complaint, noSpace)

	source := newDesk(t, harness.Directory(t)).source
	code, complaint = runCLI(t, nil, "cp", "--local", ":"+source, local.path("copy"))
	assert.NotZero(t, code)
	assert.Contains(t, complaint, noSpace)
	assert.Equal(t, []string{"filler", "output"}, names(t, string(local)))
}
