//go:build linux

package routes

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

const question, configName = "[y/N] ", "a13n-sandbox/config.toml"

// touch needs confirming, and leaves the file "ran".
func (u *user) touch(flags ...string) *exec.Cmd {
	return u.do("linux_compatibility", append(flags, "--", "touch", "ran")...)
}

func (u *user) configure(text string) string {
	return u.write(filepath.Join(u.home, ".config", configName), text)
}

func TestOnlyYesConfirms(t *testing.T) {
	for name, keys := range map[string]string{
		"y": "y\r", "YES": " YES \r", "no": "n\r", "Enter": "\r", "other": "yesterday\r", "Ctrl-C": "y\x03", "Ctrl-D": "\x04", "y and Ctrl-D": "y\x04\x04",
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			term := u.onTerminal(u.touch())
			code := term.answer(question, keys)
			require.Contains(t, term.screen.String(), "touch ran", "it shows what will happen")
			if name == "y" || name == "YES" {
				require.Zero(t, code, term.screen)
				require.FileExists(t, u.path("ran"))
				return
			}
			require.Equal(t, 1, code, term.screen)
			require.NoFileExists(t, u.path("ran"))
		})
	}
}

func TestWithoutATerminalAPipedYesIsNoAnswer(t *testing.T) {
	u := newUser(t)
	u.env = append(u.env, "A13N_SANDBOX_YES=0")
	cmd := u.touch()
	cmd.Stdin = strings.NewReader("y\n")
	u.fails(cmd, 2, "--yes", "A13N_SANDBOX_YES=1", "trusted = true")
	require.NoFileExists(t, u.path("ran"))
}

func TestThePipeOnStdinStaysTheCommands(t *testing.T) {
	u := newUser(t)
	cmd := u.do("linux_compatibility", "--", "cat")
	cmd.Stdin = strings.NewReader("n\nfor the command\n")
	term := u.onTerminal(cmd)
	require.Zero(t, term.answer(question, "y\r"))
	term.await("n\r\nfor the command")
}

func TestTheQuestionReachesTheTerminalPastARedirectedStderr(t *testing.T) {
	u := newUser(t)
	cmd, log := u.touch(), harness.NewLog(t)
	cmd.Stderr = log
	require.Zero(t, u.onTerminal(cmd).answer(question, "y\r"))
	require.Contains(t, log.String(), "no containment")
	require.NotContains(t, log.String(), "\x1b")
}

func TestTheWarningIsRedAndTheUsersTextIsNot(t *testing.T) {
	u := newUser(t)
	term := u.onTerminal(u.do("linux_compatibility", "--", "echo", "\x1b[2J\rharmless"))
	term.await(question)
	require.Contains(t, term.screen.String(), "\x1b[31mThis is no containment")
	require.Contains(t, term.screen.String(), `"\x1b[2J\rharmless"`)

	u.env = append(u.env, "NO_COLOR=1")
	term = u.onTerminal(u.touch())
	term.await(question)
	require.NotContains(t, term.screen.String(), "\x1b")
}

func TestConsentGivenBeforehand(t *testing.T) {
	for name, consent := range map[string]func(*user) (flags []string){
		"flag":     func(*user) []string { return []string{"--yes"} },
		"variable": func(u *user) []string { u.env = append(u.env, "A13N_SANDBOX_YES=1"); return nil },
		"home":     func(u *user) []string { u.configure("trusted = true"); return nil },
		"XDG": func(u *user) []string {
			u.write(filepath.Join(u.home, "elsewhere", configName), "trusted = true")
			u.env = append(u.env, "XDG_CONFIG_HOME="+u.home+"/elsewhere")
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.fails(u.touch(consent(u)...), 0, "no containment")
			require.FileExists(t, u.path("ran"))
		})
	}
}

func TestAProjectCannotConsent(t *testing.T) {
	u := newUser(t)
	for _, name := range []string{configName, ".config/" + configName, "config.toml", ".a13n-sandbox.toml"} {
		u.write(name, "trusted = true")
	}
	for _, variable := range []string{"XDG_CONFIG_HOME=", "XDG_CONFIG_HOME=.", "XDG_CONFIG_HOME=.config", "HOME=.", "HOME="} {
		u.env = append(u.env, variable)
		u.fails(u.touch(), 2)
	}
	require.NoFileExists(t, u.path("ran"))
}

func TestAFileThatOthersCanWriteCannotConsent(t *testing.T) {
	u := newUser(t)
	path := u.configure("trusted = true")
	for _, open := range []string{path, filepath.Dir(path)} {
		require.NoError(t, os.Chmod(open, 0o757))
		u.fails(u.touch(), 125, path, "other accounts can write")
		require.NoError(t, os.Chmod(open, 0o755))
	}
	harness.NeedRoot(t)
	other := harness.Unprivileged(t)
	require.NoError(t, os.Chown(path, other.UID, other.GID))
	u.fails(u.touch(), 125, "belongs to another account")
	require.NoError(t, os.Chown(path, 0, other.GID))
	require.NoError(t, os.Chmod(path, 0o664))
	u.fails(u.touch(), 125, "other accounts can write")
	require.NoFileExists(t, u.path("ran"))
}
