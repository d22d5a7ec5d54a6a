//go:build linux

package wsl

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"a13n-sandbox/cmd/internal/agent"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
	"a13n-sandbox/cmd/internal/wincmd/wincmdtest"
	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/proto/client"
)

const ubuntu = "Ubuntu-24.04"

func anyArgumentsReachSh(t *testing.T, _ wincmdtest.State) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(wincmdtest.Text(), 1, 5).Draw(t, "words")
		argv := append([]string{"sh", "-c", asRootScript, "/usr/bin/printf", `%s\0`}, words...)
		printed, err := invocation{distribution: ubuntu, argv: argv}.output(t.Context(), nil)
		require.NoError(t, err)
		require.Equal(t, strings.Join(words, "\x00")+"\x00", string(printed))
	})
}

func anyDirectoryIsEntered(t *testing.T, wsl wincmdtest.State) {
	top := wincmdtest.Directory(t)
	isWindowsName := func(name string) bool {
		return strings.Trim(name, ".") != "" && !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || strings.ContainsRune(`"\/:`, r) })
	}
	rapid.Check(t, func(t *rapid.T) {
		directory := filepath.Join(top, wincmdtest.Text().Filter(isWindowsName).Draw(t, "name"))
		require.NoError(t, os.MkdirAll(directory, 0o755))
		reached, err := linuxPath(t.Context(), ubuntu, directory)
		require.NoError(t, err)
		require.Equal(t, "/mnt/z"+directory, reached)
	})
	reached, err := linuxPath(t.Context(), ubuntu, "/")
	require.NoError(t, err, "a path that ends in a backslash")
	require.Equal(t, "/mnt/z", reached)

	wsl.Set("unmounted", "")
	_, err = linuxPath(t.Context(), ubuntu, top)
	require.ErrorContains(t, err, `went to "/root" instead`)
}

func newManager(t *testing.T) *sandbox.Manager {
	return sandbox.NewManager(sandbox.Options{Drivers: []sandbox.Driver{open()}, LockDirectory: t.TempDir(), Directory: t.TempDir()})
}

// create asks for the cache of agents, which lies on a drive of Windows.
func create(t *testing.T, m *sandbox.Manager, image string) *sandbox.Sandbox {
	t.Helper()
	plan, err := m.Plan(t.Context(), sandbox.Spec{Image: image, Network: sandbox.NetworkNone, AgentCache: t.TempDir()}, nil)
	require.NoError(t, err)
	s, err := m.Create(t.Context(), "box", plan, nil)
	require.NoError(t, err)
	return s
}

func windowsIsOutOfReach(t *testing.T, _ wincmdtest.State) {
	m := newManager(t)
	_, err := m.Plan(t.Context(), sandbox.Spec{Home: sandbox.HomeReadOnly}, nil)
	require.ErrorContains(t, err, "cannot mount your home")
	require.False(t, sandbox.IsUnavailable(err))

	const look = `for path in /mnt/z /run/WSL /mnt/agents; do test ! -e $path || echo $path; done; env | grep -e /mnt/ -e WSL_ | cut -d= -f1 | sort`
	seen, err := invocation{distribution: ubuntu, argv: []string{"sh", "-c", look}}.output(t.Context(), nil)
	require.NoError(t, err)
	require.Equal(t, "/mnt/z\n/run/WSL\nPATH\nWSL_INTEROP\n", string(seen), "the distribution itself is no boundary")

	// Docker Desktop puts such links there. The mount is the stand-in's own.
	const link = "mount -t tmpfs -o mode=755 none /usr/local/bin; ln -s /mnt/z/usr/bin/true /usr/local/bin/docker"
	_, err = invocation{distribution: ubuntu, asRoot: true, argv: []string{"sh", "-ec", link}}.output(t.Context(), nil)
	require.NoError(t, err)

	for _, image := range []string{sandbox.HostImage, imagetest.BusyBox(t)} {
		s := create(t, m, image)
		require.Contains(t, s.Exposure(), withMachine(ubuntu, nil)[0])
		require.Equal(t, "looked\n", sh(t, s, look+"; echo looked"), image)
		log, err := s.AuditLog(t.Context())
		require.NoError(t, err)
		require.Contains(t, string(log), "session.open")
		require.NoError(t, s.Delete(t.Context()))
	}
}

// sh returns what a script prints in s.
func sh(t *testing.T, s *sandbox.Sandbox, script string) string {
	t.Helper()
	connection, err := s.Connect(t.Context(), sandbox.Use{Commands: true})
	require.NoError(t, err)
	defer connection.Close()
	var printed strings.Builder
	_, err = connection.Session.Run(t.Context(), client.Argv("sh", "-c", script), client.Streams{Stdout: &printed, Stderr: &printed})
	require.NoError(t, err)
	return printed.String()
}

func anAgentIsCopiedIn(t *testing.T, _ wincmdtest.State) {
	m := newManager(t)
	s := create(t, m, imagetest.BusyBox(t))
	connection, err := s.Connect(t.Context(), sandbox.Use{Commands: true})
	require.NoError(t, err)
	defer connection.Close()
	a := &agent.Agent{Profile: &agent.Profile{Name: "greeter", Program: "greet"}}
	a.Install.Hosts = []string{"unused.test"}
	a.Install.Script = `cd $PREFIX; printf '#!/bin/sh\necho hello\n' >program; chmod +x program; ln -s ../program bin/greet`
	for range 2 {
		_, err = a.Locate(t.Context(), m, s.Spec, connection.Session)
		require.NoError(t, err)
		require.Equal(t, "hello\n", sh(t, s, "for greet in /tmp/.a13n-agents/*/*/bin/greet; do $greet; done"))
	}
	require.NoError(t, s.Delete(t.Context()))
}

// A whole build takes a mirror of Debian, so this one has a base whose bash only fails.
func aPresetOnADriveIsReadThere(t *testing.T, _ wincmdtest.State) {
	file := filepath.Join(t.TempDir(), "my preset.toml")
	require.NoError(t, os.WriteFile(file, []byte(`script = "true"`), 0o600))
	base := imagetest.BusyBox(t, imagetest.File("bin/bash", "#!/bin/sh\ncat >/dev/null; echo this is the base; exit 1\n", 0o755))
	driver := New(userconfig.Config{BaseImage: base, BuildNetwork: "none"})
	m := sandbox.NewManager(sandbox.Options{Drivers: []sandbox.Driver{driver}, LockDirectory: t.TempDir(), Directory: t.TempDir()})
	plan, err := m.Plan(t.Context(), sandbox.Spec{Preset: file, Network: sandbox.NetworkNone}, nil)
	require.NoError(t, err)
	var log strings.Builder
	_, err = m.Create(sandbox.Observe(t.Context(), sandbox.Observer{Build: &log}), "box", plan, nil)
	require.Error(t, err)
	require.Contains(t, log.String(), "this is the base", err)
}

func aFailureIsNeverNoSandboxes(t *testing.T, wsl wincmdtest.State) {
	ctx, m := t.Context(), newManager(t)
	count := func() int {
		t.Helper()
		listed, err := m.List(ctx)
		require.NoError(t, err)
		return len(listed)
	}
	require.Zero(t, count())
	require.Empty(t, wsl.Get("log"), "a user who has had no sandbox boots nothing")
	s := create(t, m, imagetest.BusyBox(t))

	wsl.Set("failure", "Wsl/Service/CreateInstance/HCS_E_SERVICE_NOT_AVAILABLE")
	_, listErr := m.List(ctx)
	_, findErr := m.Find(ctx, s.Name)
	_, dialErr := s.ConnectIfRunning(ctx)
	for _, err := range []error{listErr, findErr, dialErr} {
		require.ErrorContains(t, err, "Der Dienst läuft nicht.\nFehlercode: Wsl/Service/CreateInstance/HCS_E_SERVICE_NOT_AVAILABLE")
		require.NotErrorIs(t, err, sandbox.ErrNotFound)
		require.False(t, sandbox.IsUnavailable(err))
	}
	wsl.Unset("failure")

	wsl.Set("list", "* Debian Running 2\n")
	require.Zero(t, count(), "its distribution was unregistered")
	wsl.Set("list", "* Debian Running 2\n  "+ubuntu+" Stopped 2\n")
	wsl.Unset("log")
	require.Equal(t, 1, count(), "another has become the default")
	require.NoError(t, s.Delete(ctx))
	require.NotContains(t, wsl.Get("log"), "Debian")
}

func whatIsMissingIsToldFromWhatIsUnknown(t *testing.T, wsl wincmdtest.State) {
	examine := func() error { return Shell{}.Examine(t.Context()) }
	require.NoError(t, examine())
	require.Equal(t, listLine+"\n", wsl.Get("log"))
	for list, cause := range map[string]string{
		"": "no distribution", "* Legacy Stopped 1\n": "WSL 1", "* docker-desktop Running 2\n": "container engine",
	} {
		wsl.Set("list", list)
		require.ErrorContains(t, examine(), cause)
		require.True(t, sandbox.IsUnavailable(examine()), cause)
	}
	wsl.Unset("list")
	t.Setenv(distributionVariable, "Alpine")
	require.ErrorContains(t, examine(), `no distribution "Alpine"`)

	wsl.Set("failure", "Wsl/Service/E_UNEXPECTED")
	require.ErrorContains(t, examine(), "E_UNEXPECTED")
	require.False(t, sandbox.IsUnavailable(examine()))

	t.Setenv("PATH", t.TempDir())
	require.ErrorContains(t, examine(), "not on PATH")
	require.True(t, sandbox.IsUnavailable(examine()))
}

func aProgramThatIsCutShortIsNotInstalled(t *testing.T, wsl wincmdtest.State) {
	_, err := programs{stamp: "1"}.installing(ubuntu, cliName, 5).output(t.Context(), strings.NewReader("four"))
	require.Error(t, err)
	entries, err := os.ReadDir(filepath.Join(wsl.Path, "var-lib/a13n-sandbox-wsl/programs/1"))
	require.NoError(t, err)
	require.Empty(t, entries)
}

func imagesAreManagedInTheDistribution(t *testing.T, _ wincmdtest.State) {
	run := func(arguments ...string) string {
		var printed strings.Builder
		code, err := New(userconfig.Config{}).Run(t.Context(), arguments, &printed, &printed)
		require.NoError(t, err)
		require.Zero(t, code, "%s", &printed)
		return printed.String()
	}
	s := create(t, newManager(t), imagetest.BusyBox(t))
	require.Empty(t, run("image", "prune", "--"))
	require.NoError(t, s.Delete(t.Context()))
	require.Contains(t, run("image", "prune", "--"), "Removed ")
}
