//go:build linux

package upgrade

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

func TestASandboxAndItsCheckpointOpenWhole(t *testing.T) {
	t.Parallel()
	cli, image := buildRelease(t)
	for _, kind := range []struct {
		name  string
		flags []string
		// check is a script that passes while the sandbox has its settings.
		check string
	}{
		{"plain", nil, `test -z "$TOKEN"`},
		{"policy", []string{"--allow-host=allowed.test", "--secret=TOKEN:api.test", "--memory=1g"},
			`case $TOKEN in a13n_*_TOKEN) ;; *) exit 1 ;; esac; getent hosts allowed.test >&2; test -z "$(getent hosts denied.test)"`},
	} {
		t.Run(kind.name, func(t *testing.T) {
			u := newUser(t).with("A13N_SANDBOX_ENGINE=docker", "A13N_SANDBOX_IMAGE="+harness.ImageName(), "TOKEN=value")
			name, twin := "old-"+mark(), "twin-"+mark()
			t.Cleanup(func() {
				for _, name := range []string{twin, name} {
					_ = u.command("delete", "--yes", name).Run() // gone already, unless the test failed
				}
			})
			sh := func(name, script string) string {
				t.Helper()
				return u.run("exec", name, "--", "sh", "-ec", kind.check+"; "+script)
			}

			old := u.with("A13N_SANDBOX_IMAGE=" + image)
			old.cli = cli
			old.write("file", "saved\n")
			old.run(append([]string{"create", name, "--copy", "."}, kind.flags...)...)
			old.run("checkpoint", name, "old")
			old.run("exec", name, "--", "sh", "-c", "echo latest >file")
			was := old.listed(name)
			require.NotEmpty(t, was)
			delete(was, "added_capabilities") // not stored: each build works them out from the settings

			u.requireListed(name, was)
			require.Equal(t, "latest\n", sh(name, "cat file"))
			refusal, err := u.command("exec", name, "--user", "root", "--", "touch", "ran").CombinedOutput()
			require.Error(t, err)
			require.Contains(t, string(refusal), "the daemon of an earlier release")
			sh(name, "test ! -e ran")
			u.write("added", "added\n")
			u.run("cp", "added", name+":")
			u.run("cp", name+":/workspace", "back")
			require.Equal(t, "latest\nadded\n", read(t, u.project, "back/file")+read(t, u.project, "back/added"))
			u.run("export", name, "all.tar")
			require.Equal(t, "latest\n", output(t, exec.Command("tar", "-xOf", filepath.Join(u.project, "all.tar"), "workspace/file")))

			u.run("checkpoint", name, "new")
			u.run("fork", name, twin)
			require.Equal(t, "latest\nadded\n", sh(twin, "cat file added"))
			u.run("delete", "--yes", twin)
			u.run("rollback", "--yes", name, "old")
			require.Equal(t, "saved\n", sh(name, "cat *"))
			refusal, _ = u.command("log", name).CombinedOutput()
			require.Contains(t, string(refusal), "keeps no steps")
			u.run("undo", name)
			require.Equal(t, "added\nlatest\n", sh(name, "cat *"))
			u.run("redo", name)
			require.Equal(t, "0\n", u.run("exec", name, "--user", "root", "--", "id", "-u"))
			u.run("reset", "--yes", name)
			require.Empty(t, sh(name, "ls -A"))
			u.requireListed(name, was)
			var checkpoints []struct{ Tag string }
			require.NoError(t, json.Unmarshal([]byte(u.run("checkpoint", name, "--list", "--json")), &checkpoints))
			require.Equal(t, []struct{ Tag string }{{"old"}, {"new"}}, checkpoints)

			u.run("delete", "--yes", name)
			require.Empty(t, u.listed(name))
			var id string
			require.NoError(t, json.Unmarshal(was["id"], &id))
			for _, kind := range []string{"container", "image"} {
				require.Empty(t, output(t, exec.Command("docker", kind, "ls", "--all", "--quiet", "--filter=label=a13n-sandbox.id="+id)), kind)
			}
		})
	}
}

// A row is one of list --json.
type row map[string]json.RawMessage

func (u user) listed(name string) row {
	u.t.Helper()
	var rows []row
	require.NoError(u.t, json.Unmarshal([]byte(u.run("list", "--json")), &rows))
	for _, r := range rows {
		if string(r["name"]) == `"`+name+`"` {
			return r
		}
	}
	return nil
}

// requireListed wants every field of was, and allows new ones.
func (u user) requireListed(name string, was row) {
	u.t.Helper()
	now := u.listed(name)
	for field, value := range was {
		require.JSONEq(u.t, string(value), string(now[field]), field)
	}
}
