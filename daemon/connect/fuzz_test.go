package connect

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzAddresses(f *testing.F) {
	f.Add("https://Host.example.com:443/a%2Fb", "../socket?device=1")
	f.Add("http://[::1]:8080", "ws://[::1]:8080/socket")
	f.Add("https://host.example.com", "//host.example.com@other.example.com/")
	f.Fuzz(func(t *testing.T, text, reference string) {
		base, err := parseBase(text)
		if err != nil {
			return
		}
		saved, err := parseBase(base.String())
		require.NoError(t, err)
		require.Equal(t, base.String(), saved.String(), "what is saved must open as the same Host")

		socket, _ := socketURL(base, reference)
		for _, accepted := range []string{socket, approvalURL(base, reference)} {
			if accepted == "" {
				continue
			}
			dialled, err := url.Parse(accepted)
			require.NoError(t, err)
			require.True(t, strings.EqualFold(base.Hostname(), dialled.Hostname()), "%s leaves %s", accepted, base)
			require.Equal(t, originOf(base), originOf(dialled))
		}
	})
}
