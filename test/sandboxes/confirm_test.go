//go:build linux

package sandboxes

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
)

// answer runs a command on a terminal and types keys at its question. It returns all that was shown.
func (u user) answer(keys string, args ...string) (shown string, code int) {
	u.t.Helper()
	cmd := u.command(args...)
	terminal, err := pty.Start(cmd)
	require.NoError(u.t, err)
	defer terminal.Close()
	screen := bufio.NewReader(terminal)
	for !strings.HasSuffix(shown, "[y/N]") {
		more, err := screen.ReadString(']')
		shown += more
		require.NoError(u.t, err, "it asked nothing: %s", shown)
	}
	_, err = terminal.WriteString(keys)
	require.NoError(u.t, err)
	rest, _ := io.ReadAll(screen) // a terminal ends with EIO
	_ = cmd.Wait()                // the state tells
	return shown + string(rest), cmd.ProcessState.ExitCode()
}

func TestWhatThrowsWorkAwayAsksFirst(t *testing.T) {
	u := newUser(t)
	name := u.create()
	u.run("checkpoint", name)
	u.sh(name, "echo work >file")
	// Neither is the user's own configuration.
	u.write("a13n-sandbox/config.toml", "trusted = true\n")
	u.write(".config/a13n-sandbox/config.toml", "trusted = true\n")

	commands := [][]string{{"rollback", name, "1"}, {"reset", name}, {"delete", name}}
	for _, args := range commands {
		for _, keys := range []string{"n\n", "\n", "\x03", "\x04"} {
			shown, code := u.answer(keys, args...)
			require.Equal(t, 1, code, "%s, answered %q: %s", args[0], keys, shown)
			require.Contains(t, shown, `The sandbox "`+name+`" will`)
		}
		unasked := u.with("XDG_CONFIG_HOME=.").try(args...)
		require.Equal(t, 2, unasked.code)
		require.Contains(t, unasked.stderr, "--yes")
	}
	require.Equal(t, "work\n", u.sh(name, "cat file"))

	for _, args := range commands {
		before := u.containers(name)
		shown, code := u.answer("y\n", args...)
		require.Zero(t, code, shown)
		require.NotEqual(t, before, u.containers(name))
	}
}

func TestTheUserCanAgreeBeforehand(t *testing.T) {
	u := newUser(t)
	name := u.create()
	u.with("A13N_SANDBOX_YES=1").run("reset", name)
	require.NoError(t, os.Mkdir(filepath.Join(u.home, "a13n-sandbox"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(u.home, "a13n-sandbox", "config.toml"), []byte("trusted = true\n"), 0o644))
	u.run("delete", name)
	require.Nil(t, u.listed(name))
}

func TestTheHomeIsExposedOnlyAsConfirmed(t *testing.T) {
	u := newUser(t)
	key := filepath.Join(u.home, "key")
	require.NoError(t, os.WriteFile(key, []byte("private"), 0o644))
	reader := u.name("reader-")
	create := []string{"create", reader, "--network=none", "--home-mount=ro"}

	require.Equal(t, 2, u.try(create...).code)
	shown, code := u.answer("\n", create...)
	require.Equal(t, 1, code)
	require.Contains(t, shown, "\x1b[31mYour SSH keys and cloud tokens become readable")
	require.Empty(t, u.containers(reader))

	shown, code = u.answer("y\n", create...)
	require.Zero(t, code, shown)
	require.Contains(t, shown, "can be read at /mnt/home")
	require.Regexp(t, reader+` .* ro \(EXPOSED\)`, u.run("list"))
	require.Equal(t, "private", u.sh(reader, "cat /mnt/home/key"))
	require.Contains(t, u.try("exec", reader, "--", "sudo", "rm", "/mnt/home/key").stderr, "Read-only file system")
	// Native sandboxes keep their sockets there, and may be made later.
	sandboxes := filepath.Join(u.home, ".local", "share", "a13n-sandbox", "sandboxes")
	require.NoError(t, os.MkdirAll(sandboxes, 0o755))
	require.Empty(t, u.sh(reader, "sudo ls -A /mnt/home/.local/share/a13n-sandbox"))
	u.run("stop", reader)
	require.NoError(t, os.RemoveAll(filepath.Dir(sandboxes)))
	u.sh(reader, "true")
	require.Equal(t, 2, u.try("fork", reader, u.name("twin-")).code, "a fork exposes it again")

	writer := u.create("--home-mount=rw", "--yes")
	u.sh(writer, "rm -f /mnt/home/key")
	require.NoFileExists(t, key)
}
