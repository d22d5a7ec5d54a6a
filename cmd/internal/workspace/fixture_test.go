package workspace

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	token      = "s3cr3t"
	privateKey = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + token + "\n"
)

// A tree is a directory of a test's.
type tree struct {
	*testing.T
	path string
}

// newHome gives the test a home whose Git author is Ada, and nothing else of this machine's Git.
func newHome(t *testing.T) tree {
	home := tree{t, realPath(t.TempDir())}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "GIT_") || name == "EMAIL" || name == "XDG_CONFIG_HOME" {
			t.Setenv(name, "")
			require.NoError(t, os.Unsetenv(name))
		}
	}
	t.Setenv("HOME", home.path)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	home.write(".gitconfig", "[user]\nname = Ada \\\"L\\\" King # no part of it\nemail = ada@example.test\n[protocol \"file\"]\nallow = always\n[init]\ndefaultBranch = main\n")
	return home
}

func (d tree) at(name string) tree { return tree{d.T, filepath.Join(d.path, name)} }

func (d tree) write(name, content string) {
	d.Helper()
	path := d.at(name).path
	require.NoError(d, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(d, os.WriteFile(path, []byte(content), 0o644))
}

func (d tree) read(name string) string {
	d.Helper()
	content, err := os.ReadFile(d.at(name).path)
	require.NoError(d, err)
	return string(content)
}

// sh runs a script in d, which it makes first.
func (d tree) sh(script string) string {
	d.Helper()
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") != "true" {
		d.Skip("needs git")
	}
	require.NoError(d, os.MkdirAll(d.path, 0o755))
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = d.path
	out, err := cmd.CombinedOutput()
	require.NoError(d, err, "%s\n%s", script, out)
	return string(out)
}

// repository makes one with the commit "first".
func (d tree) repository(name string) tree {
	d.Helper()
	d.at(name).sh("git init -q; echo 1 >file; git add file; git commit -qm first")
	return d.at(name)
}

func (d tree) survey(include ...string) *Project {
	d.Helper()
	project, err := Survey(d.Context(), d.path, Options{Include: include})
	require.NoError(d, err)
	return project
}
