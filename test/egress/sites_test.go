//go:build linux

package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

const enabled = "A13N_ENVD_EGRESS_ENABLED=true"

// smallestFlags are those that the manual gives.
var smallestFlags = []string{"--cap-add=SYS_ADMIN", "--cap-add=NET_ADMIN"}

// A site is where a daemon runs, and as whom its commands do.
type site struct {
	name string
	// image runs the daemon in a container; ordinary runs it without root.
	image, ordinary bool
	// root makes commands root: by sudo in the image, and else as the execution account.
	root bool
}

var (
	bare      = site{name: "bare"}
	bareRoot  = site{name: "bare as root", root: true}
	rootless  = site{name: "ordinary user", ordinary: true}
	image     = site{name: "image", image: true}
	imageSudo = site{name: "image after sudo", image: true, root: true}

	everywhere = []site{bare, bareRoot, rootless, image, imageSudo}
)

func at(t *testing.T, sites []site, test func(*testing.T, site)) {
	for _, s := range sites {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

// A daemon has egress enabled, and may reach the mocks.
type daemon struct {
	*client.Device
	site site
	log  *harness.Log
	// launch is nil in the image.
	launch *harness.Launch
}

func settings(more ...string) []string {
	return append(world.Settings(), more...)
}

// start speaks EIP 0.4, in which a policy is optional. Of config, the image takes only Env.
func (s site) start(t *testing.T, config harness.Config) *daemon {
	t.Helper()
	config.Version, config.Extensions, config.Ordinary = eipv1.Version_EIP_0_4, true, s.ordinary
	config.Carrier = cmp.Or(config.Carrier, harness.Stdio)
	config.Env = append(settings(enabled), config.Env...)
	if s.image {
		cmd, log := dockerRun(t, smallestFlags, config.Env), harness.NewLog(t)
		cmd.Stderr = log
		device, err := client.Start(harness.Context(t), cmd, client.Options{Version: config.Version, Extensions: true})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, device.Close()) })
		return &daemon{device, s, log, nil}
	}
	if s.root {
		config.Env = append(config.Env, "A13N_ENVD_EXECUTION_UID=0", "A13N_ENVD_EXECUTION_GID=0")
	}
	d := harness.Start(t, config)
	return &daemon{d.Device, s, d.Log, d.Launch}
}

// dockerRun returns a command that runs the image's daemon among the mocks.
func dockerRun(t *testing.T, flags, env []string) *exec.Cmd {
	t.Helper()
	harness.NeedImage(t)
	holder, err := closedContainer()
	require.NoError(t, err)
	args := slices.Concat([]string{"run", "--rm", "-i", "--network=container:" + holder}, flags, []string{
		"--volume=" + world.Path("resolv.conf") + ":/etc/resolv.conf:ro",
		"--volume=" + world.Path("ca.pem") + ":" + world.Path("ca.pem") + ":ro",
	})
	for _, variable := range env {
		args = append(args, "--env="+variable)
	}
	return exec.Command("docker", append(args, harness.ImageName())...)
}

// holderInput closes with this process, which ends the closedContainer.
var holderInput io.Closer

// closedContainer returns a container whose network has the mocks and nothing else.
var closedContainer = sync.OnceValues(func() (name string, err error) {
	name = "a13n-egress-" + mark()
	cmd := exec.Command("docker", "run", "--rm", "-i", "--network=none", "--name="+name, harness.ImageName(), "sh", "-c", "echo; exec cat")
	if holderInput, err = cmd.StdinPipe(); err != nil {
		return "", err
	}
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		_, err = bufio.NewReader(stdout).ReadByte()
	}
	if err != nil {
		return "", fmt.Errorf("start a container: %w", err)
	}
	pid, err := output("docker", "inspect", "--format={{.State.Pid}}", name)
	if err != nil {
		return "", err
	}
	return name, harness.InNetworkOf(pid, world.Furnish)
})

// mark returns a word by which a test knows its own traffic.
func mark() string { return strings.ToLower(rand.Text()) }

func allow(hosts ...string) *eipv1.EgressPolicy {
	return &eipv1.EgressPolicy{Destinations: &eipv1.EgressDestinations{
		Mode: &eipv1.EgressDestinations_Allowlist{Allowlist: &eipv1.AllowedDestinations{Hosts: hosts}},
	}}
}

// usual allows plainHost, boundHost and more.
func usual(more ...string) *eipv1.EgressPolicy {
	policy := allow(append(more, plainHost, boundHost)...)
	policy.Secrets = []*eipv1.EgressSecret{{Env: "TOK", Value: world.secret, InjectHosts: []string{boundHost}}}
	return policy
}

type session struct {
	*client.Session
	ctx  context.Context
	sudo bool
}

func controlledBy(policy *eipv1.EgressPolicy) client.SessionOptions {
	return client.SessionOptions{Configuration: &eipv1.SessionConfiguration{Egress: policy, EgressMode: eipv1.EgressMode_CONTROLLED}}
}

// open returns a Session with the daemon's own network if policy is nil.
func (d *daemon) open(t *testing.T, policy *eipv1.EgressPolicy) *session {
	t.Helper()
	var options client.SessionOptions
	if policy != nil {
		options = controlledBy(policy)
	}
	ctx := harness.Context(t)
	opened, err := d.OpenSession(ctx, options)
	require.NoError(t, err)
	return &session{opened, ctx, d.site.image && d.site.root}
}

// command stops a script at its first failure.
func (s *session) command(script string) *eipv1.CommandRequest {
	if s.sudo {
		return client.Argv("sudo", "-nE", "sh", "-ec", script)
	}
	return client.Argv("sh", "-ec", script)
}

// run returns a script's exit code and output.
func (s *session) run(t *testing.T, script string) (code int, stdout, stderr string) {
	t.Helper()
	var out, complaints strings.Builder
	ended, err := s.Run(s.ctx, s.command(script), client.Streams{Stdout: &out, Stderr: &complaints})
	require.NoError(t, err)
	require.Equal(t, eipv1.Phase_EXITED, ended.GetStatus().GetPhase(), script)
	return int(ended.GetStatus().GetExitCode()), out.String(), complaints.String()
}

// sh returns the output of a script that must succeed.
func (s *session) sh(t *testing.T, script string) string {
	t.Helper()
	code, stdout, stderr := s.run(t, script)
	require.Zero(t, code, "%s\n%s%s", script, stdout, stderr)
	return strings.TrimSpace(stdout)
}

// fails returns all that a script printed, which must fail, and not for want of a program.
func (s *session) fails(t *testing.T, script string) string {
	t.Helper()
	code, stdout, stderr := s.run(t, script)
	require.NotContains(t, []int{0, 126, 127}, code, "%s\n%s%s", script, stdout, stderr)
	return stdout + stderr
}

// background returns once a script has printed its first line.
func (s *session) background(t *testing.T, script string) *client.Process {
	t.Helper()
	printed := harness.NewLog(t)
	process, err := s.Start(s.ctx, s.command(script), client.Streams{Stdout: printed, Stderr: printed})
	require.NoError(t, err)
	harness.Until(t, "the script prints", func() bool { return strings.Contains(printed.String(), "\n") })
	return process
}

// denials has a line for each thing that the Session was denied.
func (s *session) denials(t *testing.T) string {
	t.Helper()
	result, err := s.EgressDecisions(s.ctx, &eipv1.EgressDecisionsParams{DeniedOnly: true})
	require.NoError(t, err)
	var lines strings.Builder
	for _, d := range result.GetDecisions() {
		fmt.Fprintf(&lines, "%s %s:%d %s\n", d.GetProtocol(), d.GetHost(), d.GetPort(), d.GetRule())
	}
	return lines.String()
}
