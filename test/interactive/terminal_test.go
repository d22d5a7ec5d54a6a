//go:build linux

package interactive

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

func onTerminal(request *eipv1.CommandRequest) *eipv1.CommandRequest {
	request.Terminal = &eipv1.Terminal{Rows: 31, Columns: 101}
	return request
}

// A console is a running command's keyboard and screen.
type console struct {
	*client.Process
	keys   io.Writer
	screen *harness.Log
}

func startConsole(t *testing.T, s *harness.Session, request *eipv1.CommandRequest) *console {
	stdin, keys := io.Pipe()
	t.Cleanup(func() { _ = keys.Close() })
	screen := harness.NewLog(t)
	return &console{try(s.Start(s.Ctx, onTerminal(request), client.Streams{Stdin: stdin, Stdout: screen})).ok(t), keys, screen}
}

func (c *console) press(t *testing.T, keys string) { try(io.WriteString(c.keys, keys)).ok(t) }

func terminalOutput(t *testing.T, s *harness.Session, script string) (string, int32) {
	var screen strings.Builder
	ended := try(s.Run(s.Ctx, onTerminal(harness.Sh(script)), client.Streams{Stdout: &screen})).ok(t)
	require.Equal(t, eipv1.Phase_EXITED, ended.GetStatus().GetPhase())
	return screen.String(), ended.GetStatus().GetExitCode()
}

func TestATerminalEndsCleanlyWithAllItsOutput(t *testing.T) {
	overEveryCarrier(t, func(t *testing.T) {
		s, want, rounds := open(t, harness.Config{}), seq(20000, "\r\n"), 5
		if harness.CarrierOf(t) == harness.Stdio {
			rounds = 50
		}
		for range rounds {
			screen, code := terminalOutput(t, s, "seq 20000; exit 5")
			require.True(t, want == screen, "it ends in %q", screen[max(len(screen)-20, 0):])
			require.EqualValues(t, 5, code)
		}
	})
}

func TestAResizeReachesTheCommand(t *testing.T) {
	overEveryCarrier(t, func(t *testing.T) {
		s := open(t, harness.Config{})
		c := startConsole(t, s, harness.Sh("trap 'stty size; exit' WINCH; stty size; while :; do sleep 0.1; done"))
		awaitText(t, c.screen, "\n")
		require.NoError(t, c.Resize(s.Ctx, &eipv1.Terminal{Rows: 47, Columns: 163}))
		try(c.Wait()).ok(t)
		require.Equal(t, "31 101\r\n47 163\r\n", c.screen.String())
		require.NoError(t, c.Resize(s.Ctx, &eipv1.Terminal{Rows: 1, Columns: 1}), "after the end")

		plain := s.Spawn(t, harness.Sh(string(harness.NewNap())))
		try(s.TerminalResize(s.Ctx, &eipv1.TerminalResizeParams{Handle: plain.GetHandle(), Rows: 1, Columns: 1})).fails(t, eipv1.ErrorType_CONFLICT)
	})
}

func TestCtrlCWorksUnderADaemonThatIgnoresSIGINT(t *testing.T) {
	overEveryCarrier(t, func(t *testing.T) {
		s, nap := open(t, harness.Config{Launcher: []string{"/bin/sh", "-c", `trap '' INT QUIT TSTP TTIN TTOU HUP PIPE; exec "$@"`, "sh"}}), harness.NewNap()
		ignored, _ := terminalOutput(t, s, "exec grep -E '^Sig(Ign|Blk)' /proc/self/status")
		require.Equal(t, "SigBlk:\t0000000000000000\r\nSigIgn:\t0000000000000000\r\n", ignored)

		c := startConsole(t, s, client.Argv("bash", "--norc"))
		c.press(t, string(nap)+"\r")
		nap.Await(t, 1)
		c.press(t, "\x03")
		nap.Await(t, 0)
		c.press(t, "echo code=$?; exit 3\r")
		require.EqualValues(t, 3, try(c.Wait()).ok(t).GetStatus().GetExitCode())
		require.Contains(t, c.screen.String(), "code=130")
	})
}

func TestATerminalIsTheAccountsAndShowsNoSetting(t *testing.T) {
	t.Parallel()
	s := open(t, harness.Config{Env: []string{"TERM=daemons-own"}, Carrier: harness.HTTP})
	screen, _ := terminalOutput(t, s, `stat -c %u "$(tty)"; echo $TERM >/dev/tty; id`)
	require.Equal(t, fmt.Sprint(s.Account.UID, "\nxterm-256color\n", s.Sh(t, "id")), strings.ReplaceAll(screen, "\r", ""))
	screen, _ = terminalOutput(t, s, "env")
	require.Contains(t, screen, "PATH=")
	require.NotContains(t, screen, "A13N_ENVD_")
	require.NotContains(t, screen, strings.TrimSpace(string(try(os.ReadFile(s.Cmd.Dir+"/token")).ok(t))))
}

func TestTheUsersTerminalIsRestoredOnEveryExit(t *testing.T) {
	t.Parallel()
	signal := func(signal syscall.Signal) func(*cli, io.Writer) error {
		return func(c *cli, _ io.Writer) error { return c.Process.Signal(signal) }
	}
	press := func(keys string) func(*cli, io.Writer) error {
		return func(_ *cli, keyboard io.Writer) error { return try(io.WriteString(keyboard, keys)).err }
	}
	for name, ending := range map[string]struct {
		cause func(*cli, io.Writer) error
		code  int
	}{
		"exit": {press("exit 7\r"), 7}, "Ctrl-C": {press("\x03"), 130}, "lost Session": {press("kill -9 $PPID\r"), 125},
		"SIGTERM": {signal(syscall.SIGTERM), 143}, "SIGINT": {signal(syscall.SIGINT), 130}, "SIGQUIT": {signal(syscall.SIGQUIT), 131},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCLI(t, "exec", "--local", "-t", "--", "sh", "-c", `stty size; read line; eval "$line"`)
			keyboard, modes := c.startOnTerminal(t)
			before := modes.before
			awaitText(t, c.stdout, "40 120")
			require.Zero(t, modes.now().Lflag&(unix.ICANON|unix.ECHO|unix.ISIG))
			require.NoError(t, ending.cause(c, keyboard))
			require.Equal(t, ending.code, c.exitCode(t))
			require.Equal(t, before, modes.now())
		})
	}
}

type terminalModes struct {
	before *unix.Termios
	now    func() *unix.Termios
}

// startOnTerminal sends all that c shows to c.stdout.
func (c *cli) startOnTerminal(t *testing.T) (keyboard io.Writer, modes terminalModes) {
	master, tty, err := pty.Open()
	require.NoError(t, err)
	require.NoError(t, pty.Setsize(master, &pty.Winsize{Rows: 40, Cols: 120}))
	modes.now = func() *unix.Termios { return try(unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS)).ok(t) }
	modes.before = modes.now()
	c.Stdin, c.Stdout, c.Stderr = tty, tty, tty
	c.start(t)
	t.Cleanup(func() { _ = tty.Close() })
	go func() {
		defer master.Close()
		_, _ = io.Copy(c.stdout, master) // ends in EIO
	}()
	return master, modes
}
