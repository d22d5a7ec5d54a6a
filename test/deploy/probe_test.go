//go:build linux

package deploy

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/mockmodel"
	"a13n-sandbox/test/internal/mocknet"
)

// probeSite gives the service the mocks, and the real Claude Code, which it would otherwise download.
const probeSite = `services:
  probe:
    environment: [%q, SSL_CERT_FILE=/mocks/ca.pem]
    volumes: ["%s:/mocks:ro", "%[2]s/resolv.conf:/etc/resolv.conf:ro", "%s:/usr/local/bin/claude:ro"]
`

func TestComposeProbesWithTheKeyFromAFileAndKeepsTheRecords(t *testing.T) {
	needDocker(t)
	claude, err := filepath.EvalSymlinks(filepath.Join(os.Getenv("SANDBOX_TEST_AGENTS"), "bin", "claude"))
	if err != nil {
		harness.Lacks(t, "SANDBOX_TEST_AGENTS")
	}
	n, project, input := newNetwork(t), newName(), harness.Directory(t)
	world, err := mocknet.New(harness.Directory(t))
	require.NoError(t, err)
	var model mockmodel.Model
	world.Web.Handle("/", &model)
	require.NoError(t, n.enter(world.Furnish))
	script := model.Script("sk-ant-api03-", mockmodel.Call{Tool: "Skill", Input: map[string]string{"skill": "juggle"}})
	write(t, input+"/key", script.Key+"\n", 0o644)
	write(t, input+"/queries.csv", "text,expected_skill\nKeep these in the air,juggle\n", 0o644)
	write(t, input+"/skills/juggle/SKILL.md", "---\nname: juggle\ndescription: Keeps three pins aloft\n---\n", 0o644)
	write(t, input+"/site.yaml", fmt.Sprintf(probeSite, world.Settings()[0], world.Directory, claude), 0o644)
	probeImage := cmp.Or(os.Getenv("SANDBOX_TEST_PROBE_IMAGE"), "a13n-probe:local")
	compose := func(args ...string) []string {
		return slices.Concat([]string{
			"env", "SKILLS=" + input + "/skills", "QUERIES=" + input + "/queries.csv", "KEY_FILE=" + input + "/key", "NETWORK_MODE=" + n.mode(),
			"A13N_PROBE_IMAGE=" + probeImage, "docker-compose", "--file=../../image/probe/compose.yaml", "--file=" + input + "/site.yaml", "--project-name=" + project,
		}, args)
	}
	t.Cleanup(func() { run(t, compose("down", "--volumes")...) })

	require.Contains(t, run(t, compose("run", "--rm", "-T", "probe")...), "5 probes, 5 scored: accuracy 1.000")
	asked := len(script.Requests())
	require.Contains(t, run(t, compose("run", "--rm", "-T", "probe")...), "5 probes, 5 scored")
	require.Len(t, script.Requests(), asked, "the volume has kept the records")

	// With the engine's defaults there can be no sandbox, and so there is no probe.
	output, err := try("", "docker", "run", "--rm", "--network=none", "--volume="+input+":/input:ro", "--env=ANTHROPIC_API_KEY_FILE=/input/key", probeImage,
		"--agent=claude", "--skills=/input/skills", "--queries=/input/queries.csv", "--out=out")
	require.Error(t, err)
	require.Contains(t, output, "seccomp=unconfined")
}

func TestTheClusterAcceptsTheProbesJob(t *testing.T) {
	n := newNamespace(t)
	job, err := os.ReadFile("../../image/probe/job.yaml")
	require.NoError(t, err)
	output, err := n.apply(string(job), "--dry-run=server")
	require.NoError(t, err, output)
}
