package route

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

func TestARequestGetsNoLessThanItAsks(t *testing.T) {
	for flag, r := range map[string]Request{
		"payload": {Payloads: []string{"."}}, "write": {Write: true}, "allow-host": {Egress: new(eipv1.EgressPolicy)},
		"memory": {MemoryBytes: 1}, "cpus": {CPUMillicores: 1}, "pids": {ProcessCount: 1},
	} {
		r.Property, r.Argv = LinuxCompatibility, []string{"true"}
		_, err := Start(t.Context(), r, client.Streams{})
		require.ErrorContains(t, err, "cannot enforce --"+flag)
	}
}

func TestAnUntrustedRequestSeesOnlyItsFolders(t *testing.T) {
	bin := t.TempDir()
	output, err := exec.Command("go", "build", "-buildvcs=false", "-o", bin, "a13n-sandbox/cmd/a13n-envd").CombinedOutput()
	require.NoError(t, err, "%s", output)
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	if exec.Command("unshare", "--map-root-user", "--mount", "true").Run() != nil && os.Getenv("CI") != "true" {
		t.Skip("this machine lacks namespaces")
	}
	project, outside := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(project, "notes"), []byte("offered\n"), 0o644))
	require.NoError(t, os.Symlink(outside, filepath.Join(project, "link")))
	sh := func(r Request, script string) string {
		t.Helper()
		r.Argv, r.Directory = []string{"sh", "-c", script}, project
		var out strings.Builder
		process, err := Start(t.Context(), r, client.Streams{Stdin: strings.NewReader("input\n"), Stdout: &out})
		require.NoError(t, err)
		_, err = process.Wait()
		require.NoError(t, err)
		return out.String()
	}

	offered := Request{Folders: []string{project}, Variables: map[string]string{"A": "=b"}}
	require.Equal(t, "offered\ninput\n=b\n", sh(offered, `cat notes -; echo $A; touch new && echo wrote; ls -d link/ /var/lib /opt /srv /home /etc/shadow`))
	require.Equal(t, "/tmp/home\n", sh(Request{}, "pwd; ls "+project))
	offered.Write = true
	require.Equal(t, "new\n", sh(offered, "touch new; ls new"))
	require.NoFileExists(t, filepath.Join(project, "new"))
	require.NoError(t, os.Mkdir(project+"/inner", 0o755))
	several := Request{Folders: []string{project, project + "/inner", outside}, Write: true, Workdir: outside}
	require.Equal(t, "made\n", sh(several, "touch new "+project+"/inner/new && echo made"))
	require.NoFileExists(t, project+"/inner/new")
	require.NoFileExists(t, outside+"/new")
	offered.Payloads = []string{"notes"}
	require.Equal(t, "/workspace\noffered\nmore\n", sh(offered, "pwd; echo more >>notes; cat notes"))

	for complaint, r := range map[string]Request{
		"symbolic link":   {Directory: project, Folders: offered.Folders, Payloads: []string{"link"}},
		"outside":         {Directory: project, Folders: offered.Folders, Payloads: []string{outside}},
		"offered folders": {Directory: project + "/link", Folders: offered.Folders, Payloads: []string{"."}},
		"plain path":      {Folders: []string{project + "/link"}},
	} {
		r.Argv = []string{"true"}
		_, _, err := Plan(t.Context(), r)
		require.ErrorContains(t, err, complaint)
	}
}
