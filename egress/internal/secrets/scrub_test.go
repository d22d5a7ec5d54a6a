package secrets

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"a13n-sandbox/egress/internal/policy"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

func TestAStreamScrubsAsIfItHadTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.StringMatching(`[ab]{1,5}`), 1, 4).Draw(t, "values")
		pieces := rapid.SliceOf(rapid.StringMatching(`[abc]{0,6}`)).Draw(t, "pieces")
		var s Scrubber
		for _, value := range values {
			s.swaps = append(s.swaps, swap{[]byte(value), "<" + strings.ToUpper(value) + ">"})
		}
		var want, got string
		for rest := strings.Join(pieces, ""); rest != ""; {
			size, out := 0, rest[:1]
			for _, w := range s.swaps {
				if len(w.secret) > size && strings.HasPrefix(rest, string(w.secret)) {
					size, out = len(w.secret), w.replacement
				}
			}
			want, rest = want+out, rest[max(size, 1):]
		}
		stream := s.NewStream()
		for _, piece := range pieces {
			got += string(stream.Next([]byte(piece), false))
		}
		require.Equal(t, want, got+string(stream.Next(nil, true)))
	})
}

func TestCommonEncodingsAreScrubbed(t *testing.T) {
	const value = `pa/ss "word"+0123`
	p, err := policy.New(&eipv1.EgressPolicy{
		Destinations: &eipv1.EgressDestinations{Mode: &eipv1.EgressDestinations_Public{}},
		Secrets: []*eipv1.EgressSecret{
			{Env: "T", Value: value, InjectHosts: []string{"ok.test"}},
			{Env: "U", Value: "lower-case", InjectHosts: []string{"ok.test"}},
		},
	}, policy.Bounds{})
	require.NoError(t, err)
	injection, err := Inject(p, policy.Target{Name: "ok.test", Port: 443}, nil)
	require.NoError(t, err)
	s := injection.Scrubber()

	echoes := []string{url.QueryEscape(value), `pa/ss \"word\"+0123`, `pa\/ss \"word\"+0123`}
	for _, user := range []string{"a:", "ab:", "abc:"} {
		echoes = append(echoes, base64.StdEncoding.EncodeToString([]byte(user+value+"!")))
	}
	for _, echo := range echoes {
		require.Contains(t, string(s.Bytes([]byte(echo))), p.Secrets()[0].Placeholder, echo)
	}
	require.Equal(t, http.Header{"Kept": {"v"}}, s.Header(http.Header{"Kept": {"v"}, "X-Lower-Case": {"v"}}))
}
