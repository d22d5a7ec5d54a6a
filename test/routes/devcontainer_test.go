//go:build linux

package routes

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

var image = harness.ImageName()

// A developer's project has a dev container. Its mark is in the name of all that the engine makes for it.
type developer struct {
	*user
	mark string
}

func newDeveloper(t *testing.T, settings string) *developer {
	d := &developer{newUser(t), "test" + strings.ToLower(rand.Text())}
	if _, err := exec.LookPath("devcontainer"); err != nil {
		harness.Lacks(t, "the devcontainer CLI")
	}
	harness.NeedImage(t)
	d.env = append(d.env, "A13N_SANDBOX_YES=1", "DOCKER_HOST="+os.Getenv("DOCKER_HOST"))
	d.write(".devcontainer/devcontainer.json", fmt.Sprintf(`{
		// As the specification allows.
		"runArgs": ["--network=none", "--label=%[1]s"], "userEnvProbe": "none", "updateRemoteUserUID": false,
		"mounts": ["type=volume,source=%[1]s-${devcontainerId},target=/kept"], %s
	}`, d.mark, cmp.Or(settings, fmt.Sprintf(`"image": %q`, image))))
	t.Cleanup(func() {
		for _, id := range d.containers() {
			d.docker("rm", "--force", id)
		}
		for _, name := range d.volumes() {
			d.docker("volume", "rm", name)
		}
	})
	return d
}

func (d *developer) docker(args ...string) []string {
	d.t.Helper()
	output, err := exec.Command("docker", args...).Output()
	require.NoError(d.t, err, "docker %q", args)
	return strings.Fields(string(output))
}

func (d *developer) containers() []string { return d.docker("ps", "-aq", "--filter", "label="+d.mark) }
func (d *developer) volumes() []string {
	return d.docker("volume", "ls", "-q", "--filter", "name="+d.mark)
}

func (d *developer) requireNothingLeft() {
	d.t.Helper()
	require.Empty(d.t, append(d.containers(), d.volumes()...))
}

func (d *developer) sh(script string, flags ...string) *exec.Cmd {
	return d.do("project_reproducibility", append(flags, "--", "sh", "-c", script)...)
}

// start returns once the command has printed its first line.
func (d *developer) start(cmd *exec.Cmd) io.Closer {
	d.t.Helper()
	stdout, err := cmd.StdoutPipe()
	require.NoError(d.t, err)
	stderr := harness.NewLog(d.t)
	cmd.Stderr = stderr
	require.NoError(d.t, cmd.Start())
	_, err = bufio.NewReader(stdout).ReadString('\n')
	require.NoError(d.t, err, stderr)
	return stdout
}

// upByHand starts the developer's own dev container.
func (d *developer) upByHand() {
	up := exec.CommandContext(harness.Context(d.t), "devcontainer", "up", "--workspace-folder", d.project)
	up.Env = d.env
	d.output(up)
}

func TestTheCommandRunsInTheProjectsOwnImage(t *testing.T) {
	d := newDeveloper(t, `"build": {"dockerfile": "Dockerfile"}, "remoteUser": "sandbox", "remoteEnv": {"DECLARED": "declared"},
		"postCreateCommand": "echo noise; echo created >/tmp/created"`)
	d.write(".devcontainer/Dockerfile", fmt.Sprintf("FROM %s\nCOPY built /\nLABEL %s=\n", image, d.mark))
	d.write(".devcontainer/built", "built\n")
	t.Cleanup(func() {
		for _, id := range d.docker("images", "-q", "--filter", "label="+d.mark) {
			d.docker("rmi", id)
		}
	})
	d.write(".git/HEAD", "")
	d.write("a/-b c/notes", "notes\n")
	input := strings.Repeat("\xff\x00\r\n", 1<<18)
	d.env = append(d.env, "TOKEN=it's\n$secret")

	cmd := d.sh(`cat /built /tmp/created notes; id -un; printf '%s\n' "$DECLARED" "$TOKEN" "$0" "$@"; cat; echo failed >&2; exit 7`, "-e", "TOKEN", "--workdir=-b c")
	cmd.Args = append(cmd.Args, "--help", "", "007", "${localEnv:HOME}'\"")
	cmd.Dir, cmd.Stdin = d.path("a"), strings.NewReader(input)
	got := d.finish(cmd)
	require.Equal(t, 7, got.code, got.stderr)
	printed, echoed := strings.CutSuffix(got.stdout, input)
	require.True(t, echoed, "all input comes back, of which %d bytes did", len(got.stdout))
	require.Equal(t, "built\ncreated\nnotes\nsandbox\ndeclared\nit's\n$secret\n--help\n\n007\n${localEnv:HOME}'\"\n", printed)
	require.Regexp(t, `^The project decides.*\nfailed\n$`, got.stderr)
	d.requireNothingLeft()
}

func TestTheDevelopersOwnContainerIsLeftAlone(t *testing.T) {
	d := newDeveloper(t, "")
	d.upByHand()
	own, volumes := d.containers(), d.volumes()
	require.Len(t, own, 1)
	require.NotContains(t, d.output(d.sh("cat /etc/hostname")), own[0])
	require.Equal(t, own, d.containers())
	require.Equal(t, own, d.docker("ps", "-q", "--filter", "label="+d.mark), "it still runs")
	require.Equal(t, volumes, d.volumes())
}

func TestTheDevelopersOwnComposeServicesAreLeftAlone(t *testing.T) {
	d := newDeveloper(t, "")
	if _, err := exec.LookPath("docker-compose"); err != nil && exec.Command("docker", "compose", "version").Run() != nil {
		harness.Lacks(t, "Docker Compose")
	}
	d.write(".devcontainer/devcontainer.json", `{"dockerComposeFile": "compose.yml", "service": "app", "workspaceFolder": "/", "userEnvProbe": "none", "updateRemoteUserUID": false}`)
	d.write(".devcontainer/compose.yml", fmt.Sprintf(`name: %[1]s
services:
  app: &service {image: %[2]q, entrypoint: [sleep, "600"], network_mode: none, labels: [%[1]s], volumes: ["%[1]s:/kept"]}
  database: *service
volumes: {%[1]s: {}}`, d.mark, image))
	d.upByHand()
	own, volumes := d.containers(), d.volumes()
	require.Len(t, own, 2)
	require.NotContains(t, own, strings.TrimSpace(d.output(d.sh("cat /etc/hostname"))))
	require.ElementsMatch(t, own, d.containers())
	require.Equal(t, volumes, d.volumes())
}

func TestHoweverItEndsNoContainerIsLeft(t *testing.T) {
	const waiting = `trap 'exit 9' INT; echo ready; while :; do sleep 0.1; done`
	endings := map[string]func(*developer){
		"timeout":      func(d *developer) { d.fails(d.sh("sleep 600", "--timeout", "0.1"), 124) },
		"no program":   func(d *developer) { d.fails(d.do("project_reproducibility", "--", "-missing"), 127, "-missing") },
		"no directory": func(d *developer) { d.fails(d.sh("true", "-w", "/a\nb"), 125, "cannot use the directory") },
		"Ctrl-C": func(d *developer) {
			cmd := d.sh(waiting)
			d.start(cmd)
			require.NoError(d.t, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
			require.EqualError(d.t, cmd.Wait(), "exit status 9")
		},
		"closed pipe": func(d *developer) {
			cmd := d.sh("while echo more; do sleep 0.1; done")
			require.NoError(d.t, d.start(cmd).Close())
			require.EqualError(d.t, cmd.Wait(), "exit status 141")
		},
		"SIGKILL": func(d *developer) {
			cmd := d.sh(waiting)
			d.start(cmd)
			require.Len(d.t, d.volumes(), 1)
			require.NoError(d.t, cmd.Process.Kill())
			require.Error(d.t, cmd.Wait())
			harness.Until(d.t, "the volume is removed", func() bool { return len(d.volumes()) == 0 })
		},
		"terminal": func(d *developer) {
			term := d.onTerminal(d.sh(`test -t 0 && printf 'code? ' && read -r code && exit "$code"`, "--tty"))
			require.Equal(d.t, 5, term.answer("code? ", "5\r"), term.screen)
		},
	}
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			d := newDeveloper(t, "")
			end(d)
			d.requireNothingLeft()
		})
	}
}

func TestAFailedSetUpSaysWhyAndLeavesNothing(t *testing.T) {
	d := newDeveloper(t, fmt.Sprintf(`"image": %q, "postCreateCommand": "echo out of $((6*7)); false"`, image))
	d.fails(d.sh("true"), 125, "postCreateCommand", "out of 42")
	d.requireNothingLeft()
}

func TestTheProjectIsFoundFromALinkIntoIt(t *testing.T) {
	d := newDeveloper(t, "")
	d.write(".git/HEAD", "")
	d.write("below/notes", "")
	cmd := d.sh("true", "--dry-run")
	cmd.Dir = d.home + "/link"
	cmd.Env = append(cmd.Env, "PWD="+cmd.Dir)
	require.NoError(t, os.Symlink(d.path("below"), cmd.Dir))
	require.Regexp(t, `\ndirectory +below\n`, d.output(cmd))
}

func TestAnEngineThatIsDownIsTheOnlyComplaint(t *testing.T) {
	d := newDeveloper(t, "")
	d.env = append(d.env, "DOCKER_HOST=unix://"+d.home+"/none")
	got := d.finish(d.sh("true"))
	require.Equal(t, 125, got.code)
	require.Regexp(t, `^The project decides.*\na13n-sandbox: docker ps: .*/none.*\n$`, got.stderr)
}

func TestCtrlCDuringSetUpLeavesNothing(t *testing.T) {
	d := newDeveloper(t, fmt.Sprintf(`"image": %q, "postCreateCommand": "echo step $((6*7)); sleep 600"`, image))
	require.Equal(t, 130, d.onTerminal(d.sh("true")).answer("step 42", "\x03"))
	d.requireNothingLeft()
}

func TestNothingOfTheProjectRunsUnconfirmed(t *testing.T) {
	d := newDeveloper(t, fmt.Sprintf(`"image": %q, "initializeCommand": "touch ran"`, image))
	d.env = append(d.env, "A13N_SANDBOX_YES=")
	d.fails(d.sh("true"), 2, "devcontainer.json")
	require.Regexp(t, `(?s)^route +project_reproducibility: .*\npayload .*project.*\nlaunch +\S*devcontainer up `, d.output(d.sh("true", "--dry-run")))
	require.NoFileExists(t, d.path("ran"))
	d.requireEmpty(d.temporary)
	d.requireNothingLeft()

	require.NoError(t, os.RemoveAll(d.path(".devcontainer")))
	d.fails(d.sh("true", "--yes"), 125, "has no .devcontainer/devcontainer.json")
}
