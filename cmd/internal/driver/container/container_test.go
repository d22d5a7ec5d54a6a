package container

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/login"
	"a13n-sandbox/cmd/internal/sandbox"
)

func TestAContainerKeepsItsName(t *testing.T) {
	require.Equal(t, "a13n-sandbox-my-box-ff9e865954f5", containerName("My box"))
}

func TestAWritableMountInAReadOnlyHomeIsRefused(t *testing.T) {
	const (
		others = "1 0 0:1 / / rw,relatime - overlay overlay rw\n2 1 8:1 /a /mnt/homework rw - ext4 /dev/a rw\n"
		home   = "3 1 8:1 /home/u /mnt/home ro,relatime - ext4 /dev/a rw\n"
	)
	require.NoError(t, checkHomeMounts(others+home))
	require.ErrorContains(t, checkHomeMounts(others+home+"4 3 0:2 / /mnt/home/drive rw - tmpfs tmpfs rw\n"), "/mnt/home/drive writable")
	require.ErrorContains(t, checkHomeMounts(others), "not mounted")
	for _, name := range []string{`my\040photos`, "my\u00a0photos", "my\u3000photos", "my\rphotos"} {
		require.ErrorContains(t, checkHomeMounts(home+"4 3 8:2 /"+name+" /mnt/home/drive rw - ext4 /dev/b rw\n"), "drive writable", name)
		require.NoError(t, checkHomeMounts(home+"4 3 8:2 / /mnt/home/"+name+" ro - ext4 /dev/b rw\n"), name)
	}
}

func TestAHomeThatWouldShowASavedLoginIsRefused(t *testing.T) {
	home := t.TempDir()
	t.Setenv("XDG_DATA_HOME", filepath.Join(home, "data"))
	p := &place{record: record{Spec: sandbox.Spec{Home: sandbox.HomeReadOnly, HomeDirectory: home}}}
	require.NoError(t, p.makeDataPoint())
	// A link stands in for a disk that ignores case.
	other := filepath.Join(home, "DATA", "A13N-SANDBOX")
	if _, err := os.Stat(other); err != nil {
		require.NoError(t, os.Mkdir(filepath.Dir(other), 0o700))
		require.NoError(t, os.Symlink(filepath.Join(home, "data", "a13n-sandbox"), other))
	}
	require.NoError(t, p.checkLoginsHidden(), "none is saved")

	_, err := login.Save("TOKEN", "secret")
	require.NoError(t, err)
	_, err = new(Driver).Abilities(t.Context(), p.Spec)
	require.ErrorContains(t, err, "would show your saved logins")
	p.Home = sandbox.HomeNone
	require.NoError(t, p.checkLoginsHidden())
}

func TestLabelsThatCannotBeReadGiveNoSpec(t *testing.T) {
	read := func(label, value string) *place {
		c := new(container)
		c.Config.Labels = map[string]string{
			labelFormat: "1", labelName: "box", labelID: "sandbox-a", labelCreated: "2026-01-01T00:00:00Z",
			labelSpec: `{"preset":"blank","home_mount":"none","network":"none","made_by":"mcp"}`,
		}
		c.Config.Labels[label] = value
		return new(Driver).sandboxIn(c)
	}
	require.NoError(t, read(labelName, "sound").Err)
	require.ErrorIs(t, read(labelFormat, "3").Err, sandbox.ErrLaterFormat)
	for label, values := range map[string][]string{
		labelFormat:  {"", "0", "one"},
		labelID:      {""},
		labelCreated: {"", "today"},
		labelSpec:    {"", "{", "null", "{}", `{"home_mount":"none"}`, `{"network":"none"}`, `{"made_by":"mcp","pids":-1}`},
	} {
		for _, value := range values {
			p := read(label, value)
			require.ErrorContains(t, p.Err, "damaged", "%s=%s", label, value)
			require.Zero(t, p.Spec)
			require.NotErrorIs(t, p.Err, sandbox.ErrLaterFormat)
		}
	}
}

func TestAProxyLosesItsLoginInAnySpelling(t *testing.T) {
	for given, want := range map[string]string{
		"HTTPS_PROXY=http://me:pw@proxy.test:3128/": "HTTPS_PROXY=http://proxy.test:3128/",
		"all_proxy=SOCKS5h://token@[::1]:1080":      "all_proxy=SOCKS5h://[::1]:1080",
		"ftp_proxy=me:pw@proxy.test":                "ftp_proxy=proxy.test",
		"http_proxy=me:a://b@proxy.test":            "http_proxy=proxy.test",
		"http_proxy=http://me:p@s/s#\n@proxy.test":  "http_proxy=http://proxy.test",
	} {
		require.Equal(t, []string{want}, withoutLogins([]string{given}))
	}
	require.Empty(t, withoutLogins([]string{"HTTP_PROXY=http://proxy.test", "NO_PROXY=a.test,b.test", "EMAIL=me@a.test", "NOTE=http_proxy=a@b"}))
}
