package box

import (
	"encoding/json"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAnyNameHasOneThatEnginesTake(t *testing.T) {
	imageTag, hostName := regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,127}$`), regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringN(1, maxNameLength, -1).Draw(t, "name")
		require.Regexp(t, imageTag, engineName(name))
		require.Regexp(t, hostName, slug(name))
		require.NotEqual(t, engineName(name), engineName(name+" "))
	})
}

func TestEveryFieldOfAStoredSpecOpens(t *testing.T) {
	const stored = `{"preset":"node","home_mount":"ro","home_directory":"/home/u","network":"listed","allow_hosts":["a.test"],` +
		`"secrets":[{"name":"KEY","hosts":["b.test"]}],"memory_bytes":1,"cpu_millicores":2,"pids":3,"made_by":"mcp"}`
	var spec Spec
	require.NoError(t, json.Unmarshal([]byte(stored), &spec))
	require.Equal(t, Spec{
		Preset: "node", Home: HomeReadOnly, HomeDirectory: "/home/u", Network: NetworkListed, AllowHosts: []string{"a.test"},
		Secrets: []Secret{{Name: "KEY", Hosts: []string{"b.test"}}}, MemoryBytes: 1, Millicores: 2, PIDs: 3, MadeBy: "mcp",
	}, spec)
	require.Equal(t, "a13n-sandbox-my-box-ff9e865954f5", containerName("My box"))
}

func TestTheNetworkIsNoWiderThanWasAsked(t *testing.T) {
	key := []Secret{{Name: "KEY", Hosts: []string{"b.test"}}}
	for _, c := range []struct {
		asked              Spec
		controlled, public bool
	}{
		{Spec{}, false, false},
		{Spec{AllowHosts: []string{}}, true, false},
		{Spec{Secrets: key}, true, false},
		{Spec{Network: NetworkOpen, Secrets: key}, true, true},
		{Spec{Network: NetworkPublic, Secrets: key}, true, true},
	} {
		spec, err := c.asked.Settle()
		require.NoError(t, err)
		request := spec.egress()
		require.Equal(t, c.controlled, request != nil, "%+v", c.asked)
		require.Equal(t, c.public, request != nil && request.Public, "%+v", c.asked)
	}
	for _, network := range []Network{NetworkPublic, NetworkOpen, NetworkNone} {
		_, err := Spec{Network: network, AllowHosts: []string{"a.test"}}.Settle()
		require.ErrorContains(t, err, "choose one")
	}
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

func TestLabelsThatCannotBeReadGiveNoSpec(t *testing.T) {
	read := func(label, value string) *Sandbox {
		c := new(container)
		c.Config.Labels = map[string]string{
			labelFormat: "1", labelName: "box", labelID: "sandbox-a", labelCreated: "2026-01-01T00:00:00Z",
			labelSpec: `{"preset":"blank","home_mount":"none","network":"none","made_by":"mcp"}`,
		}
		c.Config.Labels[label] = value
		return new(Manager).sandboxIn(c)
	}
	require.NoError(t, read(labelName, "sound").Err)
	require.ErrorIs(t, read(labelFormat, "3").CheckDelete(), errLaterFormat)
	for label, values := range map[string][]string{
		labelFormat:  {"", "0", "one"},
		labelID:      {""},
		labelCreated: {"", "today"},
		labelSpec:    {"", "{", "null", "{}", `{"home_mount":"none"}`, `{"network":"none"}`, `{"made_by":"mcp","pids":-1}`},
	} {
		for _, value := range values {
			s := read(label, value)
			require.ErrorContains(t, s.Err, "damaged", "%s=%s", label, value)
			require.Zero(t, s.Spec)
			require.NoError(t, s.CheckDelete())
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
