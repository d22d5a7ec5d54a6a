//go:build linux

package deploy

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const composeFile = "--file=../../image/compose.yaml"

func TestComposePairsOnceAndKeepsItsWorkspace(t *testing.T) {
	needDocker(t)
	n, project := newNetwork(t), newName()
	h := newHost(t, n.listen())
	h.Start()
	compose := func(args ...string) []string {
		return slices.Concat([]string{
			"env", "HOST_URL=" + h.URL, "NETWORK_MODE=" + n.mode(), "A13N_SANDBOX_IMAGE=" + image,
			"docker-compose", composeFile, "--project-name=" + project,
		}, args)
	}
	t.Cleanup(func() { run(t, compose("down", "--volumes")...) })
	logOnFailure(t, compose("logs")...)

	run(t, compose("up", "--wait")...)
	first := h.device(t)
	session := open(t, first, nil)
	session.checkSandbox()
	checkCleanUp(t, first)
	require.Empty(t, session.sh("echo kept >note"))

	run(t, compose("down")...)
	run(t, compose("up", "--detach")...)
	second := h.device(t)
	assert.Equal(t, first.Descriptor().GetDeviceId(), second.Descriptor().GetDeviceId())
	assert.Equal(t, "kept", open(t, second, nil).sh("cat note"))
	assert.Equal(t, []string{project}, h.names())
}

func TestComposeAsksForTheHost(t *testing.T) {
	needDocker(t)
	output, err := try("", "env", "HOST_URL=", "docker-compose", composeFile, "config")
	require.Error(t, err)
	assert.Contains(t, output, "set it to the URL of the Host")
}
