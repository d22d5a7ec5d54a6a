//go:build linux

package wine

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A machine is a user's, with a project as the current directory.
type machine struct {
	t *testing.T
	// project and home are as Linux calls them.
	project, home string
	cli, env      []string
	isWindows     bool
}

// programs returns where make test-wine has built them.
func programs(t *testing.T) string {
	directory := os.Getenv("SANDBOX_TEST_WINDOWS_PROGRAMS")
	if directory == "" {
		t.Skip("needs Wine and exFAT: run make test-wine")
	}
	return directory
}

// onZ returns what Windows calls a path of Linux's.
func onZ(path string) string { return "Z:" + strings.ReplaceAll(path, "/", `\`) }

func windows(t *testing.T) *machine {
	m := &machine{t: t, cli: []string{"wine", programs(t) + "/a13n-sandbox.exe"}, home: harness.Directory(t), isWindows: true}
	t.Parallel()
	m.project = filepath.Join(harness.Directory(t), "My Project & Co")
	require.NoError(t, os.Mkdir(m.project, 0o755))
	// Wine passes a variable on without WINE before its name, where it would otherwise drop or replace it.
	m.env = []string{"WINEXDG_STATE_HOME=" + onZ(m.home), "WINEXDG_DATA_HOME=" + onZ(m.home), "WINEXDG_CONFIG_HOME=" + onZ(m.home), "WINEPATH=" + onZ(programs(t))}
	return m
}

// exFAT has directories that are read-only, as far as their modes tell.
func exFAT(t *testing.T) *machine {
	programs(t)
	t.Parallel()
	m := &machine{t: t, cli: []string{harness.Binary(t, "a13n-sandbox")}, home: t.TempDir(), project: harness.Directory(t)}
	m.env = []string{"HOME=" + m.home, "XDG_STATE_HOME=", "XDG_DATA_HOME=", "XDG_CONFIG_HOME="}
	device := m.sh(`cd "$HOME"; truncate --size 16M disk; mkfs.exfat disk >/dev/null; losetup --find --show disk`)
	t.Cleanup(func() { m.sh(`cd /; umount --lazy "$2"; losetup --detach "$1"`, device, m.project) })
	m.sh(`mount.exfat-fuse -o dmask=222,fmask=133 "$1" "$2" >/dev/null`, device, m.project)
	return m
}

func onEach(t *testing.T, test func(*testing.T, *machine)) {
	t.Run("Windows", func(t *testing.T) { test(t, windows(t)) })
	t.Run("exFAT", func(t *testing.T) { test(t, exFAT(t)) })
}

func (m *machine) command(argv ...string) *exec.Cmd {
	// Not under the test's context, which has ended when its sandbox is deleted.
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = m.project, append(os.Environ(), m.env...)
	return cmd
}

// sh runs a script on Linux, in the project.
func (m *machine) sh(script string, args ...string) string {
	m.t.Helper()
	output, err := m.command(append([]string{"sh", "-ec", script, "sh"}, args...)...).CombinedOutput()
	require.NoError(m.t, err, "%s", output)
	return strings.TrimSpace(string(output))
}

type result struct {
	code           int
	stdout, stderr string
}

func (m *machine) try(stdin string, args ...string) result {
	m.t.Helper()
	// Wine leaves stderr open in a detached program, so a pipe would not end.
	stderr, err := os.CreateTemp(m.home, "stderr")
	require.NoError(m.t, err)
	defer stderr.Close()
	var stdout bytes.Buffer
	cmd := m.command(slices.Concat(m.cli, args)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		require.NoError(m.t, err)
	}
	said, err := os.ReadFile(stderr.Name())
	require.NoError(m.t, err)
	return result{cmd.ProcessState.ExitCode(), stdout.String(), string(said)}
}

// run returns the output of a command that must succeed.
func (m *machine) run(args ...string) string {
	m.t.Helper()
	ended := m.try("", args...)
	require.Zero(m.t, ended.code, "%q: %+v", args, ended)
	return ended.stdout
}

// refuses requires that a command fails with these words, and leaves the project as it was.
func (m *machine) refuses(words string, args ...string) {
	m.t.Helper()
	before := m.files()
	ended := m.try("", args...)
	require.NotZero(m.t, ended.code, "%q: %+v", args, ended)
	require.Contains(m.t, ended.stderr, words)
	require.Equal(m.t, before, m.files())
}

// files has the content of each of the project's, and "/" for a directory.
func (m *machine) files() map[string]string {
	files := map[string]string{}
	require.NoError(m.t, fs.WalkDir(os.DirFS(m.project), ".", func(name string, entry fs.DirEntry, err error) error {
		if files[name] = "/"; err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(filepath.Join(m.project, name))
			files[name] = string(content)
		}
		return err
	}))
	delete(files, ".")
	return files
}
