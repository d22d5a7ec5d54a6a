//go:build linux

package routes

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNoRouteStandsInForAnother(t *testing.T) {
	u := newUser(t)
	u.env = append(u.env, "PATH=/nonexistent")
	for property, reason := range map[string]string{
		"untrusted_windows": "Windows Sandbox", "trusted": "linux_compatibility, ", "": "no property", "project_reproducibility": "@devcontainers/cli",
	} {
		u.fails(u.do(property, "--yes", "--", "/bin/touch", "ran"), 125, reason)
		u.fails(u.do(property, "--dry-run", "--", "true"), 125, reason)
	}
	u.fails(u.do("untrusted", "--require=linux_compatibility", "--yes", "--", "/bin/touch", "ran"), 125, "both")
	require.NoFileExists(t, u.path("ran"))
}

func TestAFlagThatCannotBeEnforcedIsRefused(t *testing.T) {
	u := newUser(t)
	for flag, value := range map[string]string{
		"--payload": ".", "--mount": "src=.,dst=/a", "--write": "true", "--import-tar": "a", "--export-tar": "a", "--sync-tar": "a",
		"--user": "root", "--allow-egress": "true", "--allow-host": "", "--secret": "HOME:a.test",
		"--memory": "1g", "--cpus": "1", "--pids": "9", "--max-output": "1k", "--audit": "a",
	} {
		for _, property := range []string{"linux_compatibility", "project_reproducibility"} {
			u.fails(u.do(property, "--yes", flag+"="+value, "--", "touch", "ran"), 125, property+" cannot enforce "+flag)
		}
	}
	u.requireEmpty(u.project)
}

func (u *user) requireEmpty(directory string) {
	u.t.Helper()
	entries, err := os.ReadDir(directory)
	require.NoError(u.t, err)
	require.Empty(u.t, entries)
}

func TestADryRunAsksNothingAndCreatesNothing(t *testing.T) {
	u := newUser(t)
	require.Regexp(t, `(?s)^route +linux_compatibility: .*\ncommand +touch ran\npayload +none.*\nlaunch +\S+/a13n-envd\n.*no containment`,
		u.output(u.touch("--dry-run")))
	u.requireEmpty(u.project)
	u.write("a b", "four")
	require.Regexp(t, `(?s)^route +untrusted: .*\npayload +a copy of "a b" \(entries: 1, size: 4 bytes\).*mounts, in order`,
		u.output(u.do("untrusted", "--dry-run", "--payload", "a b", "--", "true")))
	u.requireEmpty(u.temporary)
}

func TestALocalSessionIsThisMachine(t *testing.T) {
	u := newUser(t)
	u.env = append(u.env, "A13N_SANDBOX_YES=1")
	u.write("-sub dir/notes", "seen\n")
	got := u.finish(u.do("linux_compatibility", "--workdir=-sub dir", "-e", "WORD=it's $a", "--", "sh", "-c", `cat notes; echo "$WORD"; exit 7`))
	require.Equal(t, 7, got.code, got.stderr)
	require.Equal(t, "seen\nit's $a\n", got.stdout)
	u.fails(u.do("linux_compatibility", "--timeout", "0.1", "--", "sleep", "600"), 124)
	u.fails(u.do("linux_compatibility", "--timeout", "2d", "--", "true"), 0)
	u.fails(u.do("linux_compatibility", "--", "no-such-program"), 127)
	u.requireEmpty(u.temporary)
}
