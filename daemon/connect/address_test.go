package connect

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAHostHasOneSpelling(t *testing.T) {
	for given, want := range map[string]string{
		"HTTPS://Host.Example.com:443": "https://host.example.com/",
		"https://h:80/A%2Fb":           "https://h:80/A%2Fb/",
		"http://LOCALHOST:80/a/":       "http://localhost/a/",
		"http://[::1]:8765":            "http://[::1]:8765/",
	} {
		base, err := parseBase(given)
		require.NoError(t, err)
		assert.Equal(t, want, base.String())
	}
	for _, given := range []string{"http://h", "ws://localhost", "https://", "https://h?", "https://h#", "https://h:65536", "https://a:hunter2@h"} {
		_, err := parseBase(given)
		require.Error(t, err, given)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestTheSocketKeepsTheHostsOrigin(t *testing.T) {
	base, err := parseBase("https://host.example.com/ui")
	require.NoError(t, err)
	for given, want := range map[string]string{
		"/s":                           "wss://host.example.com/s",
		"https://host.example.com/s":   "wss://host.example.com/s",
		"wss://HOST.example.com:443/s": "wss://HOST.example.com:443/s",
		"ws://host.example.com:443/s":  "",
		"wss://host.example.com:444/s": "",
		"wss://u@host.example.com/s":   "",
		"//other.example.com/s":        "",
		"/s#":                          "",
		"":                             "",
	} {
		got, err := socketURL(base, given)
		assert.Equal(t, want, got, given)
		assert.Equal(t, want == "", err != nil, given)
	}
}

func TestDerivedValuesNeverChange(t *testing.T) {
	base, err := parseBase("https://host.example.com")
	require.NoError(t, err)
	assert.Equal(t, "host-a0f9032a1811f9ca", defaultLabel(base))
	assert.Equal(t, "B61D-5209", verificationCode(strings.Repeat("a", 64)))
}
