//go:build linux

package interactive

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

// Each script must print hi, and leave hi in the file log.
var filters = map[string]string{
	"tee":             `exec > >(tee log); echo hi`,
	"slow to read":    `exec > >(sleep 0.5; tee log); echo hi`,
	"slow to write":   `exec > >(read -r line; sleep 0.5; echo "$line" | tee log); echo hi`,
	"chain":           `exec > >(tee log); exec > >(sleep 0.3; sort); echo hi`,
	"on stderr":       `exec 2> >(sort | tee log); echo hi >&2`,
	"through a FIFO":  `mkfifo pipe; (sleep 0.3; tee log) <pipe & exec >pipe; echo hi`,
	"beside a server": `exec > >(sleep 0.3; tee log); sleep 1000 & echo hi`,
}

// bashIn runs script to its end in a new directory, and returns what it printed and its file log.
func bashIn(t *testing.T, s *harness.Session, script string, shape func(*eipv1.CommandRequest)) (printed, log string) {
	request := client.Argv("/bin/bash", "-c", script)
	request.Cwd = harness.Directory(t)
	shape(request)
	var stdout strings.Builder
	ended := try(s.Run(s.Ctx, request, client.Streams{Stdout: &stdout})).ok(t)
	require.Equal(t, eipv1.Phase_EXITED, ended.GetStatus().GetPhase())
	written, _ := os.ReadFile(filepath.Join(request.GetCwd(), "log"))
	return strings.ReplaceAll(stdout.String(), "\r", ""), string(written)
}

var shapes = map[string]func(*eipv1.CommandRequest){
	"pipes":           func(*eipv1.CommandRequest) {},
	"keep_background": func(r *eipv1.CommandRequest) { r.KeepBackground = true },
	"terminal":        func(r *eipv1.CommandRequest) { onTerminal(r) },
}

func TestACommandsFiltersFinish(t *testing.T) {
	t.Parallel()
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := open(t, harness.Config{})
			for name, script := range filters {
				printed, log := bashIn(t, s, script, shape)
				require.Equal(t, "hi\n", printed, name)
				require.Equal(t, "hi\n", log, name)
			}
			for range 20 {
				printed, log := bashIn(t, s, filters["tee"], shape)
				require.Equal(t, "hi\nhi\n", printed+log)
			}
		})
	}
}

func TestAFilterGetsTheEndOfItsInputWhenTheBackgroundIsKilled(t *testing.T) {
	t.Parallel()
	printed, _ := bashIn(t, open(t, harness.Config{}), `exec > >(sort); sleep 1000 & echo b; echo a`, shapes["pipes"])
	require.Equal(t, "a\nb\n", printed)
}

func TestWhatRunsOnInTheBackgroundIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const chatty = `while :; do echo more; sleep 0.05; done`
			s := open(t, harness.Config{})
			for _, script := range []string{
				`sleep 1000 &`, `echo input | sleep 1000 &`, chatty + ` &`, chatty + ` | cat &`, `exec > >(cat); ` + chatty + ` &`, `while :; do :; done &`,
			} {
				bashIn(t, s, script, shape)
			}
		})
	}
}

func TestTheTimeoutBoundsAFilter(t *testing.T) {
	t.Parallel()
	c := newCLI(t, "exec", "--local", "--timeout", "1s", "--", "bash", "-c", `exec > >(while :; do :; done); echo hi`)
	require.Equal(t, 124, c.exitCode(t), c.stderr)
}

func TestEveryCommandOfTheCLIPrintsAFiltersOutput(t *testing.T) {
	t.Parallel()
	harness.NeedNamespaces(t)
	for _, command := range []string{"do", "do -t", "exec --local", "exec --local -t"} {
		args := append(strings.Fields(command), "--", "bash", "-c", `exec > >(sleep 0.3; cat); echo hi`)
		require.Equal(t, "hi", strings.TrimSpace(newCLI(t, args...).output(t)), command)
	}
}

func TestATerminalThatTheSandboxDoesNotKnowFallsBack(t *testing.T) {
	t.Parallel()
	for term, want := range map[string]string{"xterm-unheard-of": "xterm-256color 256 truecolor", "vt100": "vt100 -1 truecolor"} {
		c := newCLI(t, "exec", "--local", "-t", "-e", "HOME=/nonexistent", "--", "sh", "-c", `echo $TERM $(tput colors) $COLORTERM`)
		c.Env = append(c.Env, "TERM="+term, "COLORTERM=truecolor")
		require.Equal(t, want+"\r\n", c.output(t))
	}
}
