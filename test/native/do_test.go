//go:build linux

package native

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/users"
)

func TestDoRunsOnACopyOfTheProjectInAnImage(t *testing.T) {
	plain, withWorkdir := busyBox(t, imagetest.Config{Env: []string{"FROM=image"}}), busyBox(t, imagetest.Config{WorkingDir: "/bin"})
	users.Each(t, func(t *testing.T, u *users.User) {
		project := filepath.Join(u.Home, "project")
		require.NoError(t, os.Mkdir(project, 0o700))
		require.NoError(t, os.Chown(project, u.ID, u.ID))
		notes := u.WriteFile("project/notes", "mine\n", 0o600)
		u.WriteFile("project/other", "", 0o600)
		u.WriteFile("project/.env", "KEY=secret\n", 0o600)
		do := func(directory, script string, flags ...string) (stdout, stderr string, code int) {
			var out, said strings.Builder
			cmd := u.Command(append(append([]string{"do"}, flags...), "--", "/bin/sh", "-ec", script)...)
			cmd.Dir, cmd.Stdout, cmd.Stderr = directory, &out, &said
			_ = cmd.Run() // the code tells
			return out.String(), said.String(), cmd.ProcessState.ExitCode()
		}

		stdout, stderr, code := do(project, `pwd; ls -A; echo changed >>notes; cat notes; echo $FROM $OWN; exit 7`, "--image", plain, "-e", "OWN=own")
		require.Equal(t, 7, code, stderr)
		require.Equal(t, "/workspace\nnotes\nother\nmine\nchanged\nimage own\n", stdout)
		require.Contains(t, stderr, "left out, as credentials: .env")
		kept, err := os.ReadFile(notes)
		require.NoError(t, err)
		require.Equal(t, "mine\n", string(kept))

		stdout, stderr, _ = do(project, "pwd; cat /workspace/notes", "--image", withWorkdir)
		require.Equal(t, "/bin\nmine\n", stdout)
		require.Contains(t, stderr, "running in /bin, the image's WORKDIR")

		stdout, stderr, _ = do(project, "pwd; ls -A", "--image", withWorkdir, "--payload", "notes")
		require.Equal(t, "/workspace\nnotes\n", stdout, stderr)

		stdout, stderr, _ = do(project, "id -u; touch new; stat -c %u . notes", "--image", plain, "--user", "nobody")
		if u.Kind == users.Single {
			require.Contains(t, stderr, `the user is "nobody": with one UID`)
		} else {
			require.Equal(t, "65534\n65534\n65534\n", stdout, stderr)
		}

		stdout, stderr, _ = do(u.Home, "ls -A", "--image", plain)
		require.Empty(t, stdout)
		require.Contains(t, stderr, "with none of your files, since the current directory is a home")

		stdout, stderr, _ = do(project, "true", "--image", plain, "--dry-run")
		require.Regexp(t, `(?s)\npayload +a copy of \S+/project, in /workspace\n.*\nnetwork +none\n.*\ndriver +native`, stdout, stderr)

		for cause, flags := range map[string][]string{
			"does not go with --image": {"--image", plain, "--export-tar", "changes.tar"},
			"only the native driver":   {"--image", "host", "--driver", "container"},
			"it is empty":              {"--image", ""},
		} {
			_, stderr, code = do(project, "true", flags...)
			require.Equal(t, 125, code)
			require.Contains(t, stderr, cause)
		}

		require.NoDirExists(t, filepath.Join(u.Data(), "sandboxes"))
	})
}
