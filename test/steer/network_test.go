//go:build linux

package steer

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

func TestPipFailsUntilItsHostsAreAllowedAndDenyCutsADownload(t *testing.T) {
	u, mocks := newUser(t)
	if _, err := os.Stat("/usr/bin/pip"); err != nil {
		harness.Lacks(t, "python3-pip")
	}
	u.Run("create", "box", "--image", "host", "--network", "none")
	follower := start(t, u, "network", "box", "--follow")
	follower.await("No decisions yet")
	install := []string{"exec", "box", "--", "/usr/bin/pip", "--isolated", "install", "--disable-pip-version-check", "--retries=0", "--index-url=https://pypi.org/simple", "--target=/tmp/lib", "greeting"}

	require.Contains(t, u.Fail(install...), "to allow it: a13n-sandbox allow box pypi.org\n")
	require.Regexp(t, `denied +\d +dns +pypi\.org +not in the allow-list`, follower.await("pypi.org"))
	follower.await("to allow it: a13n-sandbox allow box pypi.org")
	require.Empty(t, mocks.HeardOf("pypi.org"))

	require.Contains(t, u.Run("allow", "box", "@pypi", "cut.test"), "network: only @pypi, cut.test\n")
	u.Run(install...)
	require.Equal(t, "hello\n", u.Sh("box", "/usr/bin/python3 /tmp/lib/greeting.py"))
	require.Contains(t, follower.await("files.pythonhosted.org"), "allowed", "a restart would have ended the follower")
	require.Contains(t, u.Fail(curl("box", "-d", "x", "https://pypi.org/legacy/")...), "allow box --allow-request 'POST pypi.org/legacy/'")
	require.Empty(t, mocks.HeardOf("/legacy/"))

	download := start(t, u, curl("box", "https://cut.test/endless")...)
	download.await("begun")
	u.Run("deny", "box", "cut.test")
	download.await("curl: (")
	require.Error(t, download.Wait())

	u.Sh("box", "for i in 1 2 3; do curl -s http://cut.test/ || true; done")
	var report struct {
		DeniedHosts []string `json:"denied_hosts"`
		Decisions   []struct {
			Host, Rule string
			Count      int
		}
	}
	require.NoError(t, json.Unmarshal([]byte(u.Run("network", "box", "--json")), &report))
	last := report.Decisions[len(report.Decisions)-1]
	require.Equal(t, []string{"cut.test"}, report.DeniedHosts)
	require.Equal(t, "cut.test is in the deny-list", last.Rule)
	require.GreaterOrEqual(t, last.Count, 3)
}

func TestAmendmentsAndTheAuditLogLast(t *testing.T) {
	u, mocks := newUser(t)
	u.Env = append(u.Env, "TOKEN=hunter2")
	mocks.Move("mirror.test")
	hosts := []string{"first.test", "later.test", "timed.test", "mirror.test", "never.test"}
	u.Run("create", "box", "--image", "host", "--allow-host", "first.test")
	u.Run("checkpoint", "box", "early")
	u.Run("deny", "box", "first.test")
	u.Run("allow", "box", "later.test", "--allow-request", "GET api.test/echo/**", "--secret", "TOKEN:api.test")
	u.Run("allow", "box", "timed.test", "--for", "1h")
	require.Contains(t, u.Fail("allow", "box", "localhost:8080"), "--host-port")
	u.Run("allow", "box", "mirror.test")
	require.Contains(t, u.Fail(curl("box", "http://mirror.test/hello/")...), "allow box --allow-private-host mirror.test")
	require.Contains(t, u.Run("network", "box"), "allow box --allow-private-host mirror.test")
	u.Run("allow", "box", "--allow-private-host", "mirror.test")
	require.NotContains(t, u.Run("network", "box"), "allow box --allow-private-host")
	require.Contains(t, u.Fail("allow", "box", "--allow-request", "GET api.test/a/***"), "path", "the daemon refuses it, and it must not be kept")

	for _, change := range [][]string{{"list"}, {"stop", "box"}, {"rollback", "box", "early", "--yes"}, {"reset", "box", "--yes"}} {
		u.Run(change...)
		require.Equal(t, hosts[1:4], reached(u, "box", hosts...), change)
	}
	u.Run("fork", "box", "twin")
	u.Run("deny", "box", "later.test")
	require.Equal(t, hosts[1:4], reached(u, "twin", hosts...))
	require.Equal(t, "403", u.Sh("twin", `curl -fso /dev/null -H "Authorization: $TOKEN" https://api.test/echo/; curl -so /dev/null -w '%{http_code}' https://api.test/hello/`))
	require.Equal(t, []string{"api.test/echo/ hunter2"}, mocks.HeardOf("api.test/"))
	require.Regexp(t, `box .*mirror.test but first.test,later.test +TOKEN`, u.Run("list"))

	u.Run("stop", "box")
	log := u.Run("audit", "box", "--action", "egress.*", "--result", "denied")
	require.GreaterOrEqual(t, bytes.Count([]byte(log), []byte("never.test")), 4, "one for each daemon:\n%s", log)
	require.NotContains(t, u.Run("audit", "box", "--json"), "hunter2")
}

func TestWhatIsStoredWinsOverWhatTheDaemonHas(t *testing.T) {
	u, _ := newUser(t)
	u.Run("create", "box", "--image", "host")
	u.Run("deny", "box", "one.test")
	files, err := filepath.Glob(filepath.Join(u.Data(), "*", "*", "network.json"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	stored, err := os.ReadFile(files[0])
	require.NoError(t, err)

	// As after a kill between a deny's two steps.
	u.Run("deny", "box", "two.test")
	require.NoError(t, os.WriteFile(files[0], stored, 0))
	require.Equal(t, []string{"two.test"}, reached(u, "box", "one.test", "two.test"))

	require.NoError(t, os.WriteFile(files[0], bytes.Replace(stored, []byte("one.test"), []byte("onf.test"), 1), 0))
	require.Contains(t, u.Fail(curl("box", "http://one.test/hello/")...), "network.json is damaged")
	require.Empty(t, reached(u, "box", "one.test", "two.test"))
	u.Run("allow", "box", "two.test")
	require.Equal(t, []string{"two.test"}, reached(u, "box", "one.test", "two.test"))
}
