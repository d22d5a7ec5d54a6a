package dns

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzResolverFiles(f *testing.F) {
	f.Add("nameserver 10.0.0.1 # first\nnameserver fe80::1%eth0\nsearch a.test b.test\n10.0.0.7\tDB.test. db\n")
	f.Fuzz(func(t *testing.T, text string) {
		r := NewResolver(text, text)
		require.NotEmpty(t, r.servers)
		for name, addrs := range r.hosts {
			require.Equal(t, strings.ToLower(name), name)
			require.NotContains(t, addrs, netip.Addr{})
		}
		for _, ending := range []string{"\r\n", "#nameserver 10.0.0.2\n", "\n\n \t"} {
			respelled := strings.ReplaceAll(text, "\n", ending)
			require.Equal(t, r, NewResolver(respelled, respelled), "%q", ending)
		}
	})
}
