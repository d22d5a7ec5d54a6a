//go:build linux

package run

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
)

// A terminal is a tmux server of its own, with a developer's shell.
type terminal struct {
	t      *testing.T
	socket string
}

// openTerminal has a shell in which sb is the CLI, and then tells its exit code and whether the line discipline is as it was.
func (d *developer) openTerminal(columns, rows int) *terminal {
	term := &terminal{d.t, filepath.Join(harness.Directory(d.t), "tmux")}
	profile := d.WriteFile(".shrc", fmt.Sprintf(`PS1='host> '
		sb() { before=$(/bin/stty -g); %s "$@"; echo "left $? $(test $before = $(/bin/stty -g) && echo restored)"; }`, d.CLI), 0o644)
	id := strconv.Itoa(d.ID)
	needProgram(d.t, "tmux")
	term.tmux(slices.Concat(
		[]string{"-u", "-f", "/dev/null", "new-session", "-d", "-x", strconv.Itoa(columns), "-y", strconv.Itoa(rows), "-c", d.project},
		[]string{needProgram(d.t, "setpriv"), "--reuid", id, "--regid", id, "--clear-groups", "env", "-i", "TERM=screen", "ENV=" + profile}, d.Env, []string{"/bin/sh"})...)
	term.tmux("set", "-s", "set-clipboard", "on")
	d.t.Cleanup(func() {
		if screen, err := term.command("capture-pane", "-p").Output(); err == nil && d.t.Failed() {
			d.t.Log(string(screen))
		}
		_ = term.command("kill-server").Run() // the test may have closed it
	})
	term.await(`^host>$`)
	return term
}

func (term *terminal) command(args ...string) *exec.Cmd {
	return exec.Command("tmux", slices.Concat([]string{"-S", term.socket}, args)...)
}

func (term *terminal) tmux(args ...string) string {
	output, err := term.command(args...).CombinedOutput()
	require.NoError(term.t, err, string(output))
	return strings.TrimRight(string(output), "\n")
}

// send types these very bytes.
func (term *terminal) send(text string) {
	term.tmux(append([]string{"send-keys", "-H"}, strings.Fields(fmt.Sprintf("% x", text))...)...)
}

func (term *terminal) await(pattern string) {
	term.t.Helper()
	wanted := regexp.MustCompile("(?m)" + pattern)
	harness.Until(term.t, "the screen shows "+pattern, func() bool { return wanted.MatchString(term.tmux("capture-pane", "-p")) })
}

// modes tells whether the screen is the alternate one, the cursor shown, the mouse reported and the cursor keys an application's.
func (term *terminal) modes() string {
	return term.tmux("display", "-p", "#{alternate_on}#{cursor_flag}#{mouse_any_flag}#{keypad_cursor_flag}")
}

const shellsModes, fullScreenModes = "0100", "1011"

// fullScreen draws once and never again, so only the console can bring its screen back. It runs each line that is typed, in row 5.
const fullScreen = `stty -echo
printf '\033[?1049h\033[?25l\033[?1002h\033[?1h\033[>1u\033[2;3H\033[31mthe agent\033[m\033[4;1Hready'
while read -r line; do printf '\033[5;1H\033[J'; eval "$line"; done
`

func TestAProgramOutlivesItsTerminal(t *testing.T) {
	d := newDeveloper(t, users.Range, "touch file")
	d.WriteFile("demo/agent", fullScreen, 0o755)
	d.WriteFile(".config/a13n-sandbox/agents/own.toml", "program = 'sh'\nflags = ['agent']\n", 0o644)
	first := d.openTerminal(100, 30)
	first.send("sb run own\r")
	first.await(`\A\n  the agent\n\nready$`)
	require.Equal(t, fullScreenModes, first.modes())

	first.tmux("set-buffer", "the user's own")
	first.send(`printf '\033]52;c;YQ==\a\033]52;c;?\a\033]2;mine\a'; echo printed` + "\r")
	first.await(`^printed$`)
	require.Equal(t, "the user's own", first.tmux("show-buffer"))
	require.Equal(t, "[demo] mine", first.tmux("display", "-p", "#{pane_title}"))

	first.send("\x1b[93;5ud") // as under the kitty keyboard protocol
	first.await(`runs on: a13n-sandbox attach demo returns to it\nleft 0 restored$`)
	require.Equal(t, shellsModes, first.modes())

	d.sh("echo later >file")
	first.send("sb run own\r")
	first.await(`\A\n  the agent\n\nready\nprinted\n+ a13n-sandbox: it lacks your changes to file`)
	first.send("stty size\r")
	first.await(`^30 100\z`)
	first.tmux("kill-server")

	second := d.openTerminal(70, 20)
	for i, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		second.send("sb attach\r")
		second.await(`\A\n  the agent\n\nready$`)
		require.Equal(t, fullScreenModes, second.modes())
		require.Contains(t, second.tmux("capture-pane", "-pe"), "\x1b[31mthe agent")
		second.send(fmt.Sprintf("echo %d $(stty size)\r", i))
		second.await(fmt.Sprintf(`^%d 20 70$`, i))
		shell := second.tmux("display", "-p", "#{pane_pid}")
		children, err := os.ReadFile("/proc/" + shell + "/task/" + shell + "/children")
		require.NoError(t, err)
		cli, err := strconv.Atoi(strings.TrimSpace(string(children)))
		require.NoError(t, err)
		require.NoError(t, syscall.Kill(cli, signal))
		if signal == syscall.SIGTERM {
			second.await(`^left 143 restored$`)
			require.Equal(t, shellsModes, second.modes())
		}
	}

	third := d.openTerminal(80, 24)
	third.send("sb attach demo\r")
	third.await(`^1 20 70$`)
	third.send("\x1a") // Ctrl-Z
	third.await(`^left 0 restored$`)
	third.send("sb attach\r")
	third.await(`^1 20 70$`)
	third.send("echo done >result; exit 3\r")
	third.await(`result(.*\n)+.*a13n-sandbox apply demo(.*\n)+left 3 restored$`)
	require.Equal(t, shellsModes, third.modes())
}

func TestTheUserAnswersAHostInTheProgramsTerminal(t *testing.T) {
	d := newDeveloper(t, users.Range, "touch file")
	d.WriteFile("demo/agent", fullScreen, 0o755)
	term := d.openTerminal(100, 40)
	term.send("sb run -- env PS1='box> ' sh\r")
	term.await(`^box>\z`)
	ask := func(host, keys string) {
		term.send("echo got-$(curl -fsS https://" + host + "/hello/ 2>/dev/null)-" + host + "\r")
		term.await(`a13n-sandbox: Ctrl-\] q answers: may it reach ` + host)
		term.send(keys)
		term.await(`\Aa13n-sandbox: a program in "demo" wants to reach\n\n    ` + host)
	}

	// A terminal's replies have the letters of answers in them.
	ask("first.test", "\x1dqa")
	term.send("\x1b[200~a\x1b[201~\x1b[Maoa\x1b")
	term.await(`^host> sb run(.*\n)+.*may it reach first.test`)
	require.Empty(t, network.HeardOf("first.test"))
	term.send("\x1b[27;5;93~q") // as under modifyOtherKeys
	term.await(`wants to reach`)
	term.send("o")
	term.await(`^host> sb run(.*\n)+box> echo .*\ngot-hello-first.test\nbox>\z`)

	term.send("exec sh agent\r")
	term.await(`^ready$`)
	ask("second.test", "\x1b[93;5u\x1b[93;5:3u\x1b[113u")
	require.Equal(t, "1100", term.modes())
	term.send("n")
	term.await(`\A\n  the agent\n\nready\n.*got--second.test\z`)
	require.Equal(t, fullScreenModes, term.modes())
	require.Empty(t, network.HeardOf("second.test"))

	term.send("\x15") // drops the release of a key, which the program has been sent
	ask("third.test", "\x1dq")
	term.send("a")
	term.await(`^got-hello-third.test\z`)
	term.send("exit\r")
	term.await(`denied second.test(.*\n)+left 0 restored`)
	require.Equal(t, "hello\n", d.run("curl -fsS https://third.test/hello/").stdout)
}
