package policy

import (
	"net/url"
	stdpath "path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

var web = Target{Name: "ok.test", Port: HTTPSPort}

func getOnly(host, path string) *eipv1.EgressRules {
	return &eipv1.EgressRules{Requests: []*eipv1.RequestRule{{Methods: []string{"get"}, Host: host, Path: path}}}
}

func allowingGet(t testing.TB, path string) *Policy {
	p, err := New(&eipv1.EgressPolicy{Destinations: allow(), ExtraRules: getOnly(web.Name, path)}, Bounds{})
	require.NoError(t, err)
	return p
}

func TestWhatARuleSends(t *testing.T) {
	const refused, same = "", "="
	for rule, cases := range map[string]map[string]string{
		"/**": {"/a/..;/%zz//b": same, "*": refused},
		"/v1/items/**": {
			"/v1/items": same, "/v1/items/": same, "/v1/items/a//b%2Bc": same, "/v1/items/a%2fb": same, "/v1/items/100%25": same, "/v1/items/%C3%A9": same,
			"//v1/./%69tems/a/../b": "/v1/items/b", "/../v1/items/.": "/v1/items/",
			"/v1/itemsx": refused, "/v1/items/..": refused, "/v1//items/a": refused, "/v1%2fitems/a": refused, "/V1/items": refused,
			"/v1/items/%2e%2e/a": refused, "/v1/items/..%2fa": refused, "/v1/items/..;/a": refused, "/v1/items/..%5ca": refused, "/v1/items/%252e": refused,
			"/v1/items/%c0%ae": refused, "/v1/items/%EF%BC%8E%EF%BC%8E": refused, "/v1/items/..%20": refused, "/v1/items/a%00": refused, "/v1/items/%25u002e": refused,
		},
		"/items/*":           {"/items/a": same, "/items/": refused, "/items/a/": refused, "/items/a/b": refused, "/items/a%2Fb": refused},
		"/**/*.tgz":          {"/a.tgz": same, "/a/b/c.tgz": same, "/a;.tgz": refused, "/a%3F.tgz": refused, "/a.tgz/b": refused},
		"/@scope/*":          {"/@scope%2fname": same, "/%40scope%2Fname": same, "/@scope/name": same, "/@other%2fname": refused, "/@scope%2f..": refused},
		"/projects/a%2Fb/**": {"/projects/a%2fb/issues": same, "/projects/a/b/issues": refused},
		"/v1/*:get":          {"/v1/a:get": same, "/v1/a%3aget": refused},
	} {
		p := allowingGet(t, rule)
		for asked, want := range cases {
			if want == same {
				want = asked
			}
			permit, err := p.DecideRequest(web, "GET", asked)
			assert.Equal(t, want, permit.Path, "%s under %s: %v", asked, rule, err)
			assert.Equal(t, want == refused, err != nil)
			_, err = p.DecideRequest(web, "PUT", asked)
			assert.Error(t, err)
		}
	}
}

func TestInvalidRulesNameTheirFault(t *testing.T) {
	for want, rules := range map[string]*eipv1.EgressRules{
		"denied_hosts[0] is a URL":     {DeniedHosts: []string{"https://ok.test"}},
		"timed_hosts[0] has no valid":  {TimedHosts: []*eipv1.TimedHost{{Host: "ok.test"}}},
		"is a name of loopback":        {PrivateHosts: []string{"host.sandbox.internal"}},
		"private_hosts[1] is a loopb":  {PrivateHosts: []string{"10.0.0.1", "127.0.0.1"}},
		"metadata":                     {PrivateHosts: []string{"100.100.100.200"}},
		"request rules take names":     getOnly("8.8.8.8", "/"),
		"must start with a slash":      getOnly("ok.test", "v1"),
		"has a query":                  getOnly("ok.test", "/a?b=c"),
		"has a dot segment":            getOnly("ok.test", "/a/../b"),
		"that is not a whole segment":  getOnly("ok.test", "/a**"),
		"requests[0] has a method tha": {Requests: []*eipv1.RequestRule{{Methods: []string{"connect"}, Host: "ok.test", Path: "/"}}},
	} {
		_, err := New(&eipv1.EgressPolicy{Destinations: allow(), ExtraRules: rules}, Bounds{PrivateHosts: true})
		assert.ErrorContains(t, err, want)
	}
	_, err := New(&eipv1.EgressPolicy{Destinations: allow(), ExtraRules: &eipv1.EgressRules{PrivateHosts: []string{"ok.test"}}}, Bounds{})
	assert.ErrorContains(t, err, "A13N_ENVD_EGRESS_PRIVATE_HOSTS")
}

// FuzzPathRule holds that what is sent is within the rule, however often a server decodes it, and is sent the same way again.
func FuzzPathRule(f *testing.F) {
	for _, seed := range []string{"/ok/a", "/no/../ok/./%61//b", "/ok/%2e%2e%2fno", "/ok/..;/no", "/ok/%25%32%65", "/ok/@a%2fb", "//ok/%"} {
		f.Add(seed)
	}
	p := allowingGet(f, "/ok/**")
	f.Fuzz(func(t *testing.T, asked string) {
		permit, err := p.DecideRequest(web, "GET", asked)
		if err != nil {
			return
		}
		again, err := p.DecideRequest(web, "GET", permit.Path)
		require.NoError(t, err)
		require.Equal(t, permit, again)
		for seen, decodings := permit.Path, 0; decodings < 4; decodings++ {
			cleaned := stdpath.Clean(strings.NewReplacer(`\`, "/", ";", "/").Replace(seen))
			require.True(t, strings.HasPrefix(cleaned+"/", "/ok/"), "%q is sent as %q", asked, permit.Path)
			if decoded, err := url.PathUnescape(seen); err == nil {
				seen = decoded
			}
		}
	})
}
