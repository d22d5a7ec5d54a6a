package policy

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/netclass"
	"a13n-sandbox/proto/wire"
)

const value = "hunter2-value"

func allow(hosts ...string) *eipv1.EgressDestinations {
	return &eipv1.EgressDestinations{Mode: &eipv1.EgressDestinations_Allowlist{Allowlist: &eipv1.AllowedDestinations{Hosts: hosts}}}
}

func secret(env, value string, hosts ...string) []*eipv1.EgressSecret {
	return []*eipv1.EgressSecret{{Env: env, Value: value, InjectHosts: hosts}}
}

func TestDecide(t *testing.T) {
	p, err := New(&eipv1.EgressPolicy{Destinations: allow("OK.test.", "ok.test", "*.wild.test", "git.test:22", "8.8.8.8:53", "[2600::1]:443")}, Bounds{})
	require.NoError(t, err)
	require.Equal(t, []string{"*.wild.test", "8.8.8.8:53", "[2600::1]:443", "git.test:22", "ok.test"}, p.Status().Destinations.GetAllowlist().Hosts)
	for target, want := range map[Target]string{
		{Name: "ok.test", Port: 9}:                       "ok.test",
		{Name: "a.ok.test", Port: 443}:                   "",
		{Name: "a.b.wild.test", Port: 1}:                 "*.wild.test",
		{Name: "wild.test", Port: 443}:                   "",
		{Name: "notwild.test", Port: 443}:                "",
		{Name: "git.test"}:                               "git.test:22",
		{Name: "git.test", Port: 443}:                    "",
		{Addr: netip.MustParseAddr("8.8.8.8"), Port: 53}: "8.8.8.8:53",
		{Addr: netip.MustParseAddr("8.8.4.4"), Port: 53}: "",
	} {
		permit, err := p.Decide(target)
		assert.Equal(t, want, permit.Rule, target)
		assert.Equal(t, want == "", err != nil, target)
	}
}

func TestAddressesThatNoRangeOpens(t *testing.T) {
	everything := PrivateRanges(netclass.Prefixes("0.0.0.0/0", "::/0"))
	for _, text := range []string{
		"169.254.169.254", "169.254.170.2", "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "fe80::1%eth0", "fd00:ec2::254",
		"100.100.100.200", "168.63.129.16", "192.0.0.192", "fd20:ce::254", "0.0.0.0", "::", "224.0.0.1", "255.255.255.255",
	} {
		assert.Error(t, everything.Check(netip.MustParseAddr(text)), text)
	}
	for _, text := range []string{"10.0.0.1", "127.0.0.1", "::1", "172.31.0.1", "100.64.0.1", "fd12::1", "::ffff:192.168.0.1", "64:ff9b::a00:1", "2002:a00:1::"} {
		assert.NoError(t, everything.Check(netip.MustParseAddr(text)), text)
		assert.ErrorContains(t, PrivateRanges{}.Check(netip.MustParseAddr(text)), "private", text)
	}
	for _, text := range []string{"8.8.8.8", "172.32.0.1", "2600::1", "64:ff9b::808:808"} {
		assert.NoError(t, PrivateRanges{}.Check(netip.MustParseAddr(text)), text)
	}
}

func TestOnlyARangeOfItsOwnOpensALinkLocalAddress(t *testing.T) {
	podman := netip.MustParseAddr("169.254.1.2")
	assert.Error(t, PrivateRanges(netclass.Prefixes("0.0.0.0/0", "169.0.0.0/8", "169.254.2.0/24")).Check(podman))
	assert.NoError(t, PrivateRanges(netclass.Prefixes("169.254.1.2/32")).Check(podman))
	for _, text := range []string{"169.254.169.254", "169.254.170.2", "169.254.170.23", "169.254.0.23", "169.254.42.42"} {
		assert.ErrorContains(t, PrivateRanges(netclass.Prefixes("169.254.0.0/16", text+"/32")).Check(netip.MustParseAddr(text)), "metadata")
	}
}

func TestWhichAddressesEachBasisOpens(t *testing.T) {
	local := func() ([]netip.Prefix, error) { return netclass.Prefixes("11.0.0.0/8"), nil }
	for _, reach := range []Reach{ReachNames, ReachOpen} {
		bounds := Bounds{Reach: reach, Private: netclass.Prefixes("10.1.0.0/16", "127.0.0.2/32")}
		for text, want := range map[string][2]bool{ // by a private entry, by an approval
			"8.8.8.8": {true, true}, "10.1.0.1": {true, true}, "10.2.0.1": {true, false}, "fd12::1": {true, false}, "11.0.0.1": {true, false},
			"127.0.0.2": {true, false}, "127.0.0.1": {}, "::1": {}, "64:ff9b::7f00:1": {}, "0.0.0.0": {},
			"169.254.1.2": {}, "169.254.169.254": {}, "100.100.100.200": {}, "fd00:ec2::254": {},
		} {
			addr := netip.MustParseAddr(text)
			assert.Equal(t, want, [2]bool{bounds.CheckFor(ByPrivateEntry, addr, local) == nil, bounds.CheckFor(ByApproval, addr, local) == nil}, text)
		}
	}
}

func TestInvalidPoliciesNameTheirFault(t *testing.T) {
	ok := allow("ok.test", "git.test:22", "a.wild.test")
	for want, spec := range map[string]*eipv1.EgressPolicy{
		"destinations is required":   {},
		"needs a mode":               {Destinations: &eipv1.EgressDestinations{}},
		"hosts[1] is a URL":          {Destinations: allow("ok.test", "https://me:"+value+"@ok.test")},
		"hosts[0] is not a name":     {Destinations: allow("*")},
		"hosts[1] is not a name":     {Destinations: allow("ok.test", "127.1")},
		"hosts[2] is not a name":     {Destinations: allow("a.test", "b.test", "\u212aelvin.test")},
		"has a port outside":         {Destinations: allow("ok.test:0")},
		"private address":            {Destinations: allow("10.0.0.1")},
		"more than 256":              {Destinations: allow(make([]string, 257)...)},
		"env takes":                  {Destinations: ok, Secrets: secret(value, "v", "ok.test")},
		"GIT_SSL_CAINFO is reserved": {Destinations: ok, Secrets: secret("GIT_SSL_CAINFO", value, "ok.test")},
		"control character":          {Destinations: ok, Secrets: secret("T", value+"\n", "ok.test")},
		"inject_hosts is empty":      {Destinations: ok, Secrets: secret("T", value)},
		"names only":                 {Destinations: ok, Secrets: secret("T", value, "8.8.8.8")},
		"bound to git.test:443":      {Destinations: ok, Secrets: secret("T", value, "git.test")},
		"bound to *.wild.test:443":   {Destinations: ok, Secrets: secret("T", value, "*.wild.test")},
		"named twice":                {Destinations: ok, Secrets: append(secret("T", value, "ok.test"), secret("T", value, "ok.test")...)},
	} {
		_, err := New(spec, Bounds{})
		require.ErrorContains(t, err, want)
		assert.Equal(t, eipv1.ErrorType_INVALID_PARAMS, wire.TypeOf(err))
		assert.NotContains(t, err.Error(), value)
	}
}

func TestAPlaceholderLastsAsLongAsItsSecret(t *testing.T) {
	target := Target{Name: "ok.test", Port: HTTPSPort}
	first, err := New(&eipv1.EgressPolicy{Destinations: allow("ok.test"), Secrets: secret("T", value, "ok.test")}, Bounds{})
	require.NoError(t, err)
	placeholder := first.Secrets()[0].Placeholder
	require.Regexp(t, `^a13n_[0-9a-f]{8}_T$`, placeholder)
	require.False(t, first.HasSecretFor(Target{Name: "ok.test", Port: 8443}))

	_, err = first.Update(&eipv1.EgressUpdateParams{ExpectedRevision: 2})
	require.Equal(t, eipv1.ErrorType_CONFLICT, wire.TypeOf(err))
	_, err = first.Update(&eipv1.EgressUpdateParams{ExpectedRevision: 1, Destinations: allow()})
	require.ErrorContains(t, err, "not in the allow-list")

	replaced, err := first.Update(&eipv1.EgressUpdateParams{ExpectedRevision: 1, SetSecrets: secret("T", "new", "ok.test")})
	require.NoError(t, err)
	require.Equal(t, placeholder, replaced.Secrets()[0].Placeholder)
	require.True(t, replaced.KeepsSecretsOf(first, target))
	require.Equal(t, value, first.Secrets()[0].Value, "an update leaves the old revision alone")

	removed, err := replaced.Update(&eipv1.EgressUpdateParams{ExpectedRevision: 2, RemoveSecrets: []string{"T", "UNKNOWN"}})
	require.NoError(t, err)
	require.False(t, removed.KeepsSecretsOf(replaced, target))
	again, err := removed.Update(&eipv1.EgressUpdateParams{ExpectedRevision: 3, SetSecrets: secret("T", value, "ok.test")})
	require.NoError(t, err)
	require.NotEqual(t, placeholder, again.Secrets()[0].Placeholder)
	require.True(t, again.HoldsRetired("Bearer "+placeholder))
}

// FuzzPolicy holds that what Status reports is a policy that means the same.
func FuzzPolicy(f *testing.F) {
	f.Add("OK.test.,*.wild.test:443,8.8.8.8,[2600::1]:53,192.0.2.1/24", "a.wild.test", uint16(443))
	f.Fuzz(func(t *testing.T, hosts, asked string, port uint16) {
		p, err := New(&eipv1.EgressPolicy{Destinations: allow(strings.Split(hosts, ",")...)}, Bounds{})
		if err != nil {
			require.Equal(t, eipv1.ErrorType_INVALID_PARAMS, wire.TypeOf(err))
			return
		}
		again, err := New(&eipv1.EgressPolicy{Destinations: p.Status().Destinations}, Bounds{})
		require.NoError(t, err)
		require.Equal(t, p.allowed, again.allowed)
		if name, ok := Normalize(asked); ok {
			if permit, err := p.Decide(Target{Name: name, Port: port}); err == nil {
				rule := permit.Rule
				host, _, _ := strings.Cut(rule, ":")
				require.True(t, name == host || host[0] == '*' && strings.HasSuffix(name, host[1:]), "%s allows %s", rule, name)
			}
		}
	})
}

// FuzzHeaderRule holds that a rule sets one header, for one port of a name, and that no error quotes its value.
func FuzzHeaderRule(f *testing.F) {
	f.Add("*.ok.test", "x-key", "value", "a.ok.test")
	f.Add("ok.test:8443", "Host", "a\r\nb", "ok.test")
	f.Add("192.0.2.0/24", "X-Key", "", "")
	f.Fuzz(func(t *testing.T, host, name, value, asked string) {
		const mark = "\x80secret"
		rule, err := parseHeaderRule(&eipv1.HeaderRule{Host: host, Name: name, Value: mark + value})
		if err != nil {
			require.NotContains(t, err.Error(), mark)
			return
		}
		header := http.Header{}
		(&Policy{headers: []headerRule{rule}}).SetHeaders(Target{Name: asked, Port: HTTPSPort}, header)
		if len(header) > 0 {
			require.True(t, asked == rule.host.Name || strings.HasSuffix(asked, "."+rule.host.Name))
			require.Equal(t, []string{mark + value}, header.Values(name))
		}
		require.NotEmpty(t, rule.host.Name)
		require.NotEqual(t, "Host", rule.name)
		require.False(t, strings.ContainsAny(rule.name+rule.value, "\r\n\x00"))
	})
}
