package sandbox

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/netpolicy"
)

func TestAnAmendmentDoesAllThatItSaysOrIsRefused(t *testing.T) {
	allow := func(hosts ...string) Amendment { return Amendment{Allow: hosts} }
	deny := func(hosts ...string) Amendment { return Amendment{Deny: hosts} }
	briefly := func(host string) Amendment { return Amendment{Allow: []string{host}, For: time.Hour} }
	rule := Amendment{Requests: []netpolicy.RequestRule{{Methods: "GET", Host: "a.test", Path: "/**"}}}
	for name, c := range map[string]struct {
		network         Network
		steps           []Amendment
		allowed, denied []string
		refusal         string
	}{
		"allow takes deny back":          {steps: []Amendment{deny("A.test."), allow("a.test")}, allowed: []string{"a.test"}},
		"a wildcard lifts no one name":   {steps: []Amendment{deny("a.b.test"), allow("*.b.test")}, allowed: []string{"*.b.test"}, denied: []string{"a.b.test"}},
		"a name below a denied wildcard": {steps: []Amendment{deny("*.b.test"), allow("a.b.test")}, refusal: "would stay denied"},
		"one host of a denied set":       {steps: []Amendment{deny("@pypi"), allow("pypi.org")}, allowed: []string{"pypi.org"}, denied: []string{"files.pythonhosted.org"}},
		"a rule for a listed host":       {steps: []Amendment{allow("a.test"), rule}, refusal: "would restrict nothing"},
		"a rule in its place":            {steps: []Amendment{allow("a.test"), deny("a.test"), rule}, allowed: []string{"GET a.test/**"}},
		"a time that would not end":      {network: NetworkPublic, steps: []Amendment{deny("a.test"), briefly("a.test")}, refusal: "still allow it afterwards"},
		"a set for a time":               {steps: []Amendment{briefly("@npm")}, refusal: "only a host"},
		"a private address":              {steps: []Amendment{allow("10.0.0.1")}, refusal: "--allow-private-host"},
	} {
		t.Run(name, func(t *testing.T) {
			spec, err := Spec{Network: NetworkNone}, error(nil)
			if c.network != "" {
				spec.Network = c.network
			}
			for _, a := range c.steps {
				require.NoError(t, err)
				if a, err = a.settle(); err == nil {
					spec, err = spec.amendedBy(a, time.Now())
				}
			}
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			require.Equal(t, slices.Concat(c.allowed, []string{"but"}, c.denied), slices.Concat(spec.Allowed(), []string{"but"}, spec.DeniedHosts))
		})
	}
}

func TestTheDaemonHearsOnlyWhatNarrowsBeforeItIsStored(t *testing.T) {
	spec := Spec{Network: NetworkListed, AllowHosts: []string{"listed.test", "denied.test"}, Rules: netpolicy.Rules{DeniedHosts: []string{"denied.test"}}}
	asked := Amendment{Allow: []string{"listed.test", "denied.test", "new.test"}, For: time.Hour, Deny: []string{"other.test"}}
	require.Equal(t, Amendment{Allow: []string{"listed.test"}, For: time.Hour, Deny: asked.Deny}, asked.narrowing(spec, time.Now()))
}

func TestATimeDoesNotLiftADenialOfASetsHostForGood(t *testing.T) {
	host := []string{"registry.npmjs.org"}
	denied, err := Spec{Network: NetworkListed, AllowHosts: []string{"@npm"}}.amendedBy(Amendment{Deny: host}, time.Now())
	require.NoError(t, err)
	_, err = denied.amendedBy(Amendment{Allow: host, For: time.Hour}, time.Now())
	require.ErrorContains(t, err, "cannot be allowed for a time")
}
