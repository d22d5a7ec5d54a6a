//go:build linux

package interactive

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// needImage returns the image's name, and the start of a command line that runs it.
func needImage(t *testing.T) (image, docker string) {
	image = harness.NeedImage(t)
	name := "a13n-test-" + rand.Text()
	t.Cleanup(func() { _ = exec.Command("docker", "rm", "--force", name).Run() }) // normally it has gone
	return image, "docker run --rm -i --network none --name " + name
}

func needProgram(t *testing.T, name string) string {
	program, err := exec.LookPath(name)
	if err != nil {
		harness.Lacks(t, name)
	}
	return program
}

// A pane is the only one of a tmux server of its own.
type pane struct {
	t      *testing.T
	socket string
}

func newPane(t *testing.T) *pane {
	needProgram(t, "tmux")
	p := &pane{t, filepath.Join(harness.Directory(t), "tmux")}
	p.tmux("-f", "/dev/null", "new-session", "-d", "-x", "100", "-y", "30", "env TERM=screen PS1='host> ' "+harness.RaceSettings+" sh")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(p.tmux("capture-pane", "-p"))
		}
		p.tmux("kill-server")
	})
	return p
}

func (p *pane) tmux(args ...string) string {
	output, err := exec.Command("tmux", slices.Concat([]string{"-S", p.socket}, args)...).CombinedOutput()
	require.NoError(p.t, err, string(output))
	return string(output)
}

func (p *pane) press(keys ...string) { p.tmux(append([]string{"send-keys"}, keys...)...) }

func (p *pane) enter(line string) {
	p.press("-l", line)
	p.press("Enter")
}

func (p *pane) await(pattern string) {
	p.t.Helper()
	wanted := regexp.MustCompile("(?m)" + pattern)
	harness.Until(p.t, "the screen shows "+pattern, func() bool { return wanted.MatchString(strings.TrimSpace(p.tmux("capture-pane", "-p"))) })
}

func TestTheShellBehavesAsOverSSH(t *testing.T) {
	t.Parallel()
	const prompt = `sandbox@\w+:/workspace\$\z`
	image, docker := needImage(t)
	// The image has no editor. A static BusyBox is one, under the right name.
	via := fmt.Sprintf("%s -v %s:/usr/local/bin/vi:ro %s", docker, needProgram(t, "busybox"), image)
	p, nap := newPane(t), harness.NewNap()
	p.enter(fmt.Sprintf(`before=$(stty -g); %s shell --via '%s'; echo "left $? $(test $before = $(stty -g) && echo restored)"`, harness.Binary(t, "a13n-sandbox"), via))
	p.await(prompt)

	p.enter("vi note")
	p.await(`^~\n(~\n){20,}- note`)
	p.press("-l", "iwritten inside")
	p.await(`\Awritten inside$`)
	p.press("Escape")
	p.await(`^- note \[Modified\]`)
	p.enter(":wq")
	p.await(prompt)
	p.enter("clear; tr a-z A-Z <note")
	p.await(`^WRITTEN INSIDE$`)

	p.enter("top")
	p.await(`\Atop - (.*\n)+.*PID USER(.*\n)+.* sandbox .* top$`)
	p.press("C-z")
	p.await(`Stopped +top(.*\n)+` + prompt)
	p.enter("clear; fg")
	p.await(`\Atop - `)
	p.press("q")
	p.await(prompt)

	for _, command := range []string{string(nap), "sudo " + string(nap)} {
		p.enter("clear; " + command)
		nap.Await(t, 1)
		p.press("C-c")
		nap.Await(t, 0)
		p.await(prompt)
		p.enter("echo code=$?")
		p.await(`^code=130\n` + prompt)
	}

	p.enter(`clear; sudo sh -c 'id -un; stty size; until [ "$(stty size)" = "47 163" ]; do sleep 0.1; done; echo resized'`)
	p.await(`^root\n30 100$`)
	p.tmux("resize-window", "-x", "163", "-y", "47")
	p.await(`^resized\n` + prompt)

	p.enter("exit 9")
	p.await(`^left 9 restored$`)
}

func TestATerminalHasTheAccountsGroups(t *testing.T) {
	t.Parallel()
	image, docker := needImage(t)
	const prepare = "groupadd builders && usermod -aG builders sandbox && echo plans >/plans && chown root:builders /plans && chmod 640 /plans && exec a13n-envd"
	c := newCLI(t, "exec", "-t", "--via", fmt.Sprintf("%s %s sh -c '%s'", docker, image, prepare), "--", "sh", "-c", "id -Gn; cat /plans")
	c.Env = append(os.Environ(), harness.RaceSettings)
	require.Equal(t, "sandbox builders\r\nplans\r\n", c.output(t))
}
