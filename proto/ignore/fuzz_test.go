package ignore

import (
	"errors"
	"os"
	"os/exec"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzRulesAgreeWithGit(f *testing.F) {
	f.Add("\uFEFF*.o\r\n!/a/**/keep.o\n", "a/b/keep.o")
	f.Add("# x\nb[[:digit:]x-z]/\n", "a/b1/c")
	f.Add("a/**\n!?\\  \n[!]a]*", "a/é ")
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") != "true" {
		f.Skip("needs git")
	}
	repository := f.TempDir()
	git := func(stdin string, args ...string) error {
		command := exec.Command("git", args...)
		command.Dir, command.Env, command.Stdin = repository, []string{"GIT_CONFIG_NOSYSTEM=1"}, strings.NewReader(stdin)
		return command.Run()
	}
	require.NoError(f, git("", "init", "--template="))

	f.Fuzz(func(t *testing.T, text, name string) {
		name = "/" + name
		if name == "/" || path.Clean(name) != name || len(name) > 200 || strings.Contains(name, "/.git") || strings.Contains(text+name, "\x00") {
			return
		}
		require.NoError(t, os.WriteFile(repository+"/.gitignore", []byte(text), 0o600))
		err := git("."+name+"\x00", "check-ignore", "--no-index", "--stdin", "-z")
		if exit, ok := errors.AsType[*exec.ExitError](err); err != nil {
			require.True(t, ok && exit.ExitCode() == 1, err)
		}

		rules := (*Rules)(nil).With("/", text)
		ignored := rules.Ignores(t.Context(), name, false)
		for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
			ignored = ignored || rules.Ignores(t.Context(), dir, true)
		}
		require.Equal(t, err == nil, ignored)
	})
}
