//go:build linux

package serve

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/mocknet"
	"a13n-sandbox/test/internal/users"
)

var network struct {
	sync.Once
	*mocknet.Mocks
	err error
}

// newNetworkedServer starts one whose sandboxes take the mocks for public hosts.
func newNetworkedServer(t *testing.T, flags ...string) *server {
	t.Helper()
	t.Parallel()
	u := users.New(t, users.Range)
	network.Do(func() {
		var directory string
		if directory, network.err = os.MkdirTemp(filepath.Dir(u.Home), "mocks-"); network.err != nil {
			return
		}
		if network.Mocks, network.err = mocknet.New(directory); network.err == nil {
			network.err = network.Enter()
		}
	})
	require.NoError(t, network.err)
	u.Env = append(u.Env, network.Settings()...)
	return serveAs(t, u, flags...)
}

// reached returns those of hosts that answer the sandbox.
func (b box) reached(hosts ...string) []string {
	b.server.t.Helper()
	return strings.Fields(b.sh(fmt.Sprintf(`for host in %s; do if wget -qO /dev/null "http://$host/hello/"; then echo "$host"; fi; done`, strings.Join(hosts, " "))))
}

func (b box) update(network object) answer {
	b.server.t.Helper()
	return b.server.call(aliceKey, "PUT /sandboxes/"+b.ID+"/network", network)
}

const otherAddress = "10.1.0.2"

var (
	everywhere = []string{"0.0.0.0/0"}
	hosts      = []string{"one.test", "two.test", otherAddress, mocknet.ClosedAddress}
)

func TestANetworkIsReplacedWholeAndLasts(t *testing.T) {
	s := newNetworkedServer(t)
	b := s.create(aliceKey, nil)
	require.Equal(t, hosts[:3], b.reached(hosts...))
	require.Empty(t, b.reached(strings.TrimPrefix(s.url, "http://")), "the server itself")

	for _, step := range []struct {
		network object
		reached []string
	}{
		{object{"denyOut": []string{mocknet.OriginAddress}}, []string{otherAddress}},
		{object{"denyOut": []string{"10.1.0.0/24"}, "allowOut": []string{mocknet.OriginAddress}}, hosts[:2]},
		{object{"denyOut": everywhere, "allowOut": []string{"10.1.0.2/31", "10.2.0.0/16"}}, []string{otherAddress}},
		{object{"allow_internet_access": false}, []string{}},
		{object{}, hosts[:3]},
		{object{"denyOut": everywhere, "allowOut": []string{"two.test"}}, []string{"two.test"}},
	} {
		b.update(step.network).is(http.StatusNoContent)
		require.Equal(t, step.reached, b.reached(hosts...), step.network)
	}
	b.update(object{"allowOut": []string{"one.test"}}).is(http.StatusBadRequest, "narrows nothing")
	b.update(object{"denyOut": []string{"one.test"}}).is(http.StatusBadRequest, "addresses and ranges")
	b.update(object{"denyOut": everywhere, "allowOut": []string{"localhost"}}).is(http.StatusBadRequest)
	b.update(object{"denyOut": everywhere, "allowOut": []string{mocknet.ClosedAddress}}).is(http.StatusBadRequest, mocknet.ClosedAddress)

	s.kill()
	s.user.Run("stop", b.ID)
	s.start()
	require.Equal(t, []string{"two.test"}, b.reached(hosts...))
	forks := decode[[]struct{ Sandbox box }](s.call(aliceKey, "POST /sandboxes/"+b.ID+"/fork", object{"timeout": 300}).is(http.StatusCreated))
	forks[0].Sandbox.server = s
	require.Equal(t, []string{"two.test"}, forks[0].Sandbox.reached(hosts...))
}

func TestANetworkStaysWithinTheOperators(t *testing.T) {
	s := newNetworkedServer(t, "--allow-host", "one.test")
	b := s.create(aliceKey, nil)
	require.Equal(t, hosts[:1], b.reached(hosts...))
	for _, entry := range []string{"two.test", "*.test", otherAddress, "10.1.0.0/24", "@npm"} {
		wider := object{"denyOut": everywhere, "allowOut": []string{entry}}
		b.update(wider).is(http.StatusForbidden, "--allow-host")
		s.call(aliceKey, "POST /v2/sandboxes", s.withImage(object{"network": wider})).is(http.StatusForbidden, "--allow-host")
	}
	require.Equal(t, hosts[:1], b.reached(hosts...))
	b.update(object{"denyOut": []string{mocknet.OriginAddress}}).is(http.StatusNoContent)
	require.Empty(t, b.reached(hosts...))
}

func TestAHeaderRuleIsSetOutsideTheSandbox(t *testing.T) {
	s := newNetworkedServer(t)
	rules := func(value string) object {
		return object{"rules": object{"headers.test": []object{{"transform": object{"headers": object{"Authorization": value}}}}}}
	}
	b := s.create(aliceKey, object{"network": rules("first-secret")})
	curl := b.bringCurl()
	for i, want := range []string{"first-secret", "second-secret", ""} {
		path := fmt.Sprint("/hello/", i)
		require.Equal(t, "hello\n", b.sh(curl+" -sS https://headers.test"+path+" && ! env | grep -e -secret"))
		require.Equal(t, []string{"headers.test" + path + " " + want}, network.HeardOf("headers.test"+path))
		require.NotContains(t, b.sh(curl+" -isS https://headers.test/echo/"), "-secret")
		b.update([]object{rules("second-secret"), {}, {}}[i]).is(http.StatusNoContent)
		require.NotContains(t, s.call(aliceKey, "GET /sandboxes/"+b.ID, nil).is(http.StatusOK).body, "-secret")
	}
}

// bringCurl copies this machine's, with its libraries, and returns its command.
func (b box) bringCurl() string {
	t := b.server.t
	t.Helper()
	needed, err := exec.Command("ldd", "/usr/bin/curl").Output()
	require.NoError(t, err)
	for _, path := range append(strings.Fields(string(needed)), "/usr/bin/curl") {
		if filepath.IsAbs(path) {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			b.server.user.WriteFile(filepath.Join("curl", filepath.Base(path)), string(content), 0o755)
		}
	}
	b.server.user.Run("cp", "curl", b.ID+":/tmp/")
	return "/tmp/curl/ld-* --library-path /tmp/curl /tmp/curl/curl"
}
