//go:build linux

package apple

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/proto/client"
)

func switchOn(t *testing.T, name, content string) {
	require.NoError(t, os.WriteFile(filepath.Join(os.Getenv("CONTAINER_STANDIN"), name), []byte(content), 0o600))
}

func newManager(t *testing.T) *sandbox.Manager {
	return sandbox.NewManager(sandbox.Options{Drivers: []sandbox.Driver{openDriver()}, LockDirectory: t.TempDir(), Directory: t.TempDir()})
}

func create(t *testing.T, m *sandbox.Manager, name string, spec sandbox.Spec) (*sandbox.Sandbox, error) {
	spec.Driver, spec.Image = Name, imagetest.BusyBox(t)
	plan, err := m.Plan(t.Context(), spec, nil)
	if err != nil {
		return nil, err
	}
	return m.Create(t.Context(), name, plan, nil)
}

// sh returns all that a script prints.
func sh(t *testing.T, s *sandbox.Sandbox, script string) string {
	connection, err := s.Connect(t.Context(), sandbox.Use{Commands: true})
	require.NoError(t, err)
	defer connection.Close()
	var printed strings.Builder
	_, err = connection.Session.Run(t.Context(), client.Argv("/bin/sh", "-c", "exec 2>&1; "+script), client.Streams{Stdout: &printed, Stderr: new(strings.Builder)})
	require.NoError(t, err)
	return printed.String()
}

// call returns the stand-in's exit code and all that it prints.
func call(t *testing.T, args ...string) (int, string) {
	cmd := exec.Command(programName, args...)
	said, _ := cmd.CombinedOutput()
	require.NotNil(t, cmd.ProcessState)
	return cmd.ProcessState.ExitCode(), string(said)
}

func theStandInHasTheTraps(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path is short
	agent, err := net.Listen("unix", "agent")
	require.NoError(t, err)
	defer agent.Close()
	t.Setenv("SSH_AUTH_SOCK", "agent")

	s, err := create(t, newManager(t), "a=b", sandbox.Spec{Network: sandbox.NetworkNone, Labels: map[string]string{"key": "c=d="}})
	require.NoError(t, err)
	require.Empty(t, sh(t, s, "env | grep SSH; find / -name proc -prune -o -path /sys -prune -o -type s -print"), "it has neither the agent nor the daemon's socket")
	found, err := openDriver().Find(t.Context(), "a=b")
	require.NoError(t, err)
	own := found.(*place)
	_, described := call(t, "inspect", own.container())
	require.Contains(t, described, `"ssh": false`)
	require.Contains(t, described, `"a13n-sandbox.name": "YT1i"`)

	const sleep = "/bin/sleep"
	for _, c := range []struct {
		code int
		says string
		args []string
	}{
		{64, "unexpected", []string{"commit", own.container()}},
		{64, "unknown option", []string{"create", "--pids-limit", "5", own.Machine.Root.Image}},
		{1, "invalid label", []string{"create", "--name", "other", "-l", "a=b=c", own.Machine.Root.Image, sleep}},
		{1, "container not found:", []string{"inspect", own.container(), "other"}},
		{0, "other", []string{"create", "--name", "other", "-l", "a=b=", "--ssh", own.Machine.Root.Image, sleep, "1000000"}},
		{0, `"a": "b"`, []string{"inspect", "other"}},
		{1, "not running", []string{"exec", "other", "/bin/true"}},
		{0, "", []string{"start", "other"}},
		{7, "", []string{"exec", "other", "/bin/sh", "-c", `test -S "$SSH_AUTH_SOCK" && exit 7`}},
	} {
		code, said := call(t, c.args...)
		require.Equal(t, c.code, code, "%q: %s", c.args, said)
		require.Contains(t, said, c.says)
	}
}

func aStoppedServiceIsNoEmptyList(t *testing.T) {
	m, ctx := newManager(t), t.Context()
	s, err := create(t, m, "box", sandbox.Spec{Network: sandbox.NetworkNone})
	require.NoError(t, err)
	for _, status := range []string{"not running", "unregistered"} {
		switchOn(t, "down", status)
		_, listErr := m.List(ctx)
		_, findErr := m.Find(ctx, "box")
		for _, err := range []error{listErr, findErr, s.Delete(ctx)} {
			require.ErrorContains(t, err, "container system start")
			require.NotErrorIs(t, err, sandbox.ErrNotFound)
			require.False(t, sandbox.IsUnavailable(err), "that is only a warning")
		}
		_, err = m.Abilities(ctx, Name)
		require.True(t, sandbox.IsUnavailable(err), err)
	}
	call(t, "system", "start", "--enable-kernel-install")
	require.Equal(t, "box\n", sh(t, s, "hostname"))
}

func aKernelWithoutNftablesRunsNoCommandUnderAPolicy(t *testing.T) {
	m := newManager(t)
	earlier, err := create(t, m, "earlier", sandbox.Spec{})
	require.NoError(t, err)
	require.NoError(t, earlier.Stop(t.Context()))
	switchOn(t, "no-nftables", "")
	_, err = earlier.Connect(t.Context(), sandbox.Use{Commands: true})
	require.ErrorContains(t, err, "runs no command")
	require.NoError(t, earlier.Delete(t.Context()))

	for _, spec := range []sandbox.Spec{{}, {AllowHosts: []string{"allowed.test"}}} {
		_, err := create(t, m, "box", spec)
		require.ErrorContains(t, err, "container system kernel set")
		require.Empty(t, stored(t))
	}
	s, err := create(t, m, "box", sandbox.Spec{Network: sandbox.NetworkOpen})
	require.NoError(t, err)
	require.Equal(t, "0\n", sh(t, s, "id -u"))
}

func aSlowBootAndTheOlderJSONWork(t *testing.T) {
	switchOn(t, "slow-boot", "...")
	switchOn(t, "old-json", "")
	m := newManager(t)
	s, err := create(t, m, "box", sandbox.Spec{})
	require.NoError(t, err)
	require.NoError(t, s.Stop(t.Context()))
	s, err = m.Find(t.Context(), "box")
	require.NoError(t, err)
	require.Equal(t, sandbox.Stopped, s.State)
	require.Contains(t, fmt.Sprint(s.Exposure()), "processes unlimited, since Apple's container has no such option")
	// Root has neither SYS_ADMIN nor NET_ADMIN, by which it would lift the firewall.
	require.Equal(t, "0\n", sh(t, s, `echo $((0x$(awk '/CapBnd/ {print $2}' /proc/self/status) & (1<<21 | 1<<12)))`))
	log, err := s.AuditLog(t.Context())
	require.NoError(t, err)
	require.Contains(t, string(log), `"action":"session.open"`)
}

func aHomeMountHasNoneOfOurFolders(t *testing.T) {
	home := t.TempDir()
	t.Setenv("XDG_DATA_HOME", home+"/.local/share")
	t.Setenv("XDG_STATE_HOME", home+"/.local/state")
	// On a disk that ignores case, the second would be the first.
	for _, name := range []string{
		".local/share/a13n-sandbox/logins/secret", ".LOCAL/Share/A13N-sandbox/secret", machinesInHome + "/secret",
		".local/share/other/file", "project/file", "file",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte("own\n"), 0o644))
	}
	require.NoError(t, os.Symlink(".local/share/a13n-sandbox", home+"/link"))
	m := newManager(t)
	for access, want := range map[sandbox.Home]string{sandbox.HomeReadOnly: "own\n", sandbox.HomeReadWrite: "changed\n"} {
		require.NoError(t, os.WriteFile(home+"/project/file", []byte("own\n"), 0o644))
		s, err := create(t, m, string(access), sandbox.Spec{Network: sandbox.NetworkNone, Home: access, HomeDirectory: home, AgentCache: home + "/.local/share/other"})
		require.NoError(t, err)
		require.NoError(t, os.MkdirAll(home+"/.local/state/a13n-sandbox/secret", 0o755), "made while it runs")
		require.Equal(t, "own\nown\nown\n", sh(t, s, "cd /mnt/home; cat file .local/share/other/file /mnt/agents/file; find / -name proc -prune -o -path /sys -prune -o -name secret -print; test ! -e link/ || echo reached"))
		require.Contains(t, sh(t, s, "echo changed >/mnt/home/project/file; touch /mnt/home/new"), "/mnt/home/new: Read-only file system")
		written, err := os.ReadFile(home + "/project/file")
		require.NoError(t, err)
		require.Equal(t, want, string(written))

		// A daemon reads this file as it starts, and shows it to commands.
		require.Empty(t, sh(t, s, "ln -s $(echo /.a13n-*-state)/home/.local/share/a13n-sandbox/logins/secret /etc/resolv.conf"))
		require.NoError(t, s.Stop(t.Context()))
		require.NotContains(t, sh(t, s, "cat /etc/resolv.conf"), "own")
	}
}

func aRemovedContainerComesBackFromACheckpoint(t *testing.T) {
	m, ctx := newManager(t), t.Context()
	s, err := create(t, m, "box", sandbox.Spec{Network: sandbox.NetworkNone})
	require.NoError(t, err)
	sh(t, s, "echo saved >/etc/mark")
	_, err = s.Checkpoint(ctx, "saved", 0)
	require.NoError(t, err)
	require.NoError(t, standIn(t).remove(ctx, running(t)[0]))
	_, err = m.Find(ctx, "box")
	require.ErrorContains(t, err, "removed from outside")
	require.NoError(t, s.Rollback(ctx, "saved"))
	require.Equal(t, "saved\n", sh(t, s, "cat /etc/mark"))
}
