package route

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	"a13n-sandbox/test/programs"
)

func prepare(t *testing.T, property string, spec sandbox.Spec) (*Launch, error) {
	chosen, err := Choose(property, "linux", nil)
	require.NoError(t, err)
	return chosen.Prepare(t.Context(), spec, Archives{})
}

func TestASpecGetsNoLessThanItAsks(t *testing.T) {
	for flag, spec := range map[string]sandbox.Spec{
		"payload": {Once: &sandbox.Once{Payloads: []string{"."}}}, "write": {Once: &sandbox.Once{Write: true}},
		"allow-host": {Network: sandbox.NetworkListed}, "memory": {MemoryBytes: 1}, "cpus": {Millicores: 1}, "pids": {PIDs: 1}, "image": {Image: "a"},
	} {
		spec.Once = cmp.Or(spec.Once, new(sandbox.Once))
		spec.Once.Argv = []string{"true"}
		_, err := prepare(t, LinuxCompatibility, spec)
		require.ErrorContains(t, err, "cannot enforce --"+flag)
	}
}

func TestANarrowCommandSeesOnlyItsFolders(t *testing.T) {
	bin := t.TempDir()
	require.NoError(t, programs.Build(bin, "a13n-sandbox/cmd/a13n-envd"))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	if exec.Command("unshare", "--map-root-user", "--mount", "true").Run() != nil && os.Getenv("CI") != "true" {
		t.Skip("this machine lacks namespaces")
	}
	project, outside := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(project, "notes"), []byte("offered\n"), 0o644))
	require.NoError(t, os.Symlink(outside, filepath.Join(project, "link")))
	sh := func(r sandbox.Once, script string) string {
		t.Helper()
		r.Argv, r.Directory, r.Narrow = []string{"sh", "-c", script}, project, true
		launch, err := prepare(t, Untrusted, sandbox.Spec{Once: &r})
		require.NoError(t, err)
		var out strings.Builder
		process, err := launch.Start(t.Context(), client.Streams{Stdin: strings.NewReader("input\n"), Stdout: &out})
		require.NoError(t, err)
		_, err = process.Wait()
		require.NoError(t, err)
		return out.String()
	}

	offered := sandbox.Once{Folders: []string{project}, Variables: map[string]string{"A": "=b"}}
	require.Equal(t, "offered\ninput\n=b\n", sh(offered, `cat notes -; echo $A; touch new && echo wrote; ls -d link/ /var/lib /opt /srv /home /etc/shadow`))
	require.Equal(t, "/tmp/home\n", sh(sandbox.Once{}, "pwd; ls "+project))
	offered.Write = true
	require.Equal(t, "new\n", sh(offered, "touch new; ls new"))
	require.NoFileExists(t, filepath.Join(project, "new"))
	require.NoError(t, os.Mkdir(project+"/inner", 0o755))
	several := sandbox.Once{Folders: []string{project, project + "/inner", outside}, Write: true, Workdir: outside}
	require.Equal(t, "made\n", sh(several, "touch new "+project+"/inner/new && echo made"))
	require.NoFileExists(t, project+"/inner/new")
	require.NoFileExists(t, outside+"/new")
	offered.Payloads = []string{"notes"}
	require.Equal(t, "/workspace\noffered\nmore\n", sh(offered, "pwd; echo more >>notes; cat notes"))

	for complaint, r := range map[string]sandbox.Once{
		"symbolic link":   {Directory: project, Folders: offered.Folders, Payloads: []string{"link"}},
		"outside":         {Directory: project, Folders: offered.Folders, Payloads: []string{outside}},
		"offered folders": {Directory: project + "/link", Folders: offered.Folders, Payloads: []string{"."}},
		"plain path":      {Folders: []string{project + "/link"}},
	} {
		r.Argv, r.Narrow = []string{"true"}, true
		_, err := prepare(t, Untrusted, sandbox.Spec{Once: &r})
		require.ErrorContains(t, err, complaint)
	}
}
