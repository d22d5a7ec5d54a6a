package mcpserver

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
		if covered(allowed, entry) {
			require.Regexp(t, model, strings.ToLower(entry))
		}
	})
}
