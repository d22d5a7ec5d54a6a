package netpolicy

import (
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func TestNoSetAllowsEveryWrite(t *testing.T) {
	for name, lines := range sets() {
		for _, line := range lines {
			if IsSet(line) {
				require.NoError(t, CheckHost(line))
				continue
			}
			rule, err := ParseRequestRule(line)
			require.NoError(t, err, name)
			require.True(t, rule.Methods == "GET,HEAD" || rule.Methods == "POST" && rule.Path != "/**", line)
		}
	}
}

func TestASetCoversNoHost(t *testing.T) {
	require.True(t, Covered([]string{Registries}, "@npm"))
	require.True(t, Covered([]string{"pypi.org", "*.pythonhosted.org"}, "@pypi"))
	require.False(t, Covered([]string{"@npm"}, Registries))
	require.False(t, Covered([]string{"@pypi"}, "pypi.org"))
	require.False(t, Covered([]string{Registries}, "@unknown"))
}

func TestASecretLiftsNoRequestRule(t *testing.T) {
	request := Request{Hosts: []string{"@npm"}, Secrets: []Binding{{Name: "TOKEN", Hosts: []string{"Registry.npmjs.org", "registry.npmjs.org:443", "other.test"}}}}
	require.Equal(t, []string{"other.test"}, request.WholeHosts())
}

func TestWhatWouldNotDoAsItSeemsIsRefused(t *testing.T) {
	for _, host := range []string{"localhost", "LOCALHOST.:80", "app.localhost", "*.localhost", "127.0.0.1:3000", "127.1", "[::1]:80", "::1", "0.0.0.0", "::ffff:127.0.0.1"} {
		require.ErrorContains(t, (&Request{Hosts: []string{host}}).Check(), "--host-port", host)
	}
	require.ErrorContains(t, (&Request{Hosts: []string{"@nmp"}}).Check(), "@npm")
	shadowed := Request{Hosts: []string{"*.a.test"}, Rules: Rules{Requests: []RequestRule{{"GET", "api.a.test", "/**"}}}}
	require.ErrorContains(t, shadowed.Check(), "would restrict nothing")
	for _, text := range []string{"", "GET", "GET a.test", "GET https://me:hunter2@a.test/", "GET me:hunter2@a.test/", "a.test/x,b.test/y", "CONNECT a.test/", "GET 192.0.2.1/", "a.test/?q=1"} {
		_, err := ParseRequestRule(text)
		require.Error(t, err, text)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestARemedyAllowsOnlyWhatWasDenied(t *testing.T) {
	for want, denial := range map[string]*eipv1.EgressDecision{
		"a13n-sandbox allow box a.test":                                {Host: "a.test"},
		"a13n-sandbox allow box --allow-request 'PUT a.test/$(id)'":    {Host: "a.test", Port: 443, Request: "PUT /$(id)"},
		"a13n-sandbox allow box --allow-request 'GET a.test:8443/one'": {Host: "a.test", Port: 8443, Request: "GET /one"},
	} {
		require.Equal(t, want, Remedy(denial, "box"))
	}
	for _, denial := range []*eipv1.EgressDecision{
		{Host: "*.test"}, {Host: "--yes"}, {Host: "@npm"}, {Host: "a.test;id"}, {Host: "a.test", Port: 443, Request: "PUT /**"}, {Host: "a.test", Port: 443, Request: "PUT /a,b.test/c"},
	} {
		require.Empty(t, Remedy(denial, "box"), denial)
	}
}
