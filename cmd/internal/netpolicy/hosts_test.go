package netpolicy

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzAnAgentGetsOnlyTheOperatorsHosts(f *testing.F) {
	for _, entry := range []string{
		"API.example.com", "api.example.com:8", "*.api.example.com", "*.a.example.org:443", "a.example.org:0443", "example.org:443",
		"badexample.org:443", "a.example.org", "x.test,a.example.org:443", "*", "a.example.org:443\n",
	} {
		f.Add(entry)
	}
	allowed := []string{"api.example.com", "*.example.org:443"}
	model := regexp.MustCompile(`^(api\.example\.com(:[1-9]\d*)?|(\*|[\w-]+)(\.[\w-]+)*\.example\.org:443)$`)
	f.Fuzz(func(t *testing.T, entry string) {
		if Covered(allowed, entry) {
			require.Regexp(t, model, strings.ToLower(entry))
		}
	})
}

func TestAHostIsCoveredOnlyByWhatAllowsAllOfIt(t *testing.T) {
	allowed := []string{"one.test", "*.many.test", "Web.test:443", "192.0.2.1"}
	for _, host := range []string{"one.test", "ONE.test:80", "a.many.test", "a.b.many.test:1", "*.many.test", "*.a.many.test", "web.test:443", "192.0.2.1:22"} {
		require.True(t, Covered(allowed, host), host)
	}
	for _, host := range []string{
		"", "*", "*.test", "*.one.test", "a.one.test", "many.test", "toomany.test", "web.test", "web.test:80", "one.test:", "one.test:0",
		"one.test:80:80", "no.test,a.many.test", "no.test a.many.test", "no.test/.many.test", "no.test:1.many.test", ".many.test", "a.*.many.test", "192.0.2.10",
	} {
		require.False(t, Covered(allowed, host), host)
	}
}
