package packaging

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// output runs a command that must succeed, and returns its stdout without the last line break.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, stdout, &stderr)
	return strings.TrimSuffix(string(stdout), "\n")
}

// script returns a shell that stops at the first failure.
func script(directory, text string, arguments ...string) *exec.Cmd {
	cmd := exec.Command("sh", append([]string{"-ec", text, "sh"}, arguments...)...)
	cmd.Dir = directory
	return cmd
}

// publish commits the source as it is now, with what is not committed yet, to a new repository, and returns its URL.
func publish(t *testing.T) string {
	source, err := filepath.Abs("../..")
	require.NoError(t, err)
	repository := harness.Directory(t) + "/a13n-sandbox.git"
	cmd := script(source, `
		git init --quiet --bare "$1"
		export GIT_DIR="$1" GIT_WORK_TREE=.
		git add --all
		git -c user.name=test -c user.email=test@example.com commit --quiet --message Snapshot`, repository)
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	output(t, cmd)
	return "file://" + repository
}

func clone(t *testing.T, url, name, umask string) string {
	parent := harness.Directory(t)
	output(t, script(parent, `umask "$3"; git clone --quiet "$1" "$2"`, url, name, umask))
	return filepath.Join(parent, name)
}
