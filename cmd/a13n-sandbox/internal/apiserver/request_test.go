package apiserver

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnImagesPatternKeepsToItsRegistry(t *testing.T) {
	const refused, anonymous, named = "refused", "anonymous", "named"
	for _, c := range [][3]string{
		{"registry.example.com/evals/*", "registry.example.com/evals/team/tool:1", named},
		{"registry.example.com/evals/*", "registry.example.com/other/tool:1", refused},
		{"*.example.com/*", "eu.example.com/evals/tool:1", anonymous},
		{"*.example.com/*", "elsewhere.org/eu.example.com/tool:1", refused},
		{"*/python:*", "docker.io/library/python:3.13", anonymous},
		{"*", "docker.io/library/python:3.13", anonymous},
		{"none", "docker.io/library/none:latest", refused},
	} {
		got := anonymous
		if isNamed, err := (&flags{images: []string{c[0]}}).allowsImage(c[1]); err != nil {
			got = refused
		} else if isNamed {
			got = named
		}
		require.Equal(t, c[2], got, c)
	}
}

func FuzzCreateRequest(f *testing.F) {
	f.Add(`{"templateID":"base","timeout":1,"envVars":{"A":"b"},"allow_internet_access":false,"autoResume":{"enabled":true},"volumeMounts":[],` +
		`"network":{"allowOut":["a.test"],"denyOut":["::/0"],"rules":{"a.test":[{"transform":{"headers":{"X":"y"}}}]}}}`)
	f.Add(`{"":{"":1}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var asked createRequest
		if err := decodeStrictly([]byte(text), &asked); err != nil {
			require.Equal(t, http.StatusBadRequest, problemOf(err).Code)
		} else if terms, err := asked.terms(); err != nil {
			require.Contains(t, []int{http.StatusBadRequest, http.StatusNotImplemented}, problemOf(err).Code)
		} else if isFalse(asked.Internet) {
			require.True(t, terms.Network.DeniesAll())
		}
	})
}

func FuzzFilter(f *testing.F) {
	f.Add("state=running,paused&startedAfter=2030-01-31T18:00:00Z&metadata=a%252520b%3Dc", "a b", "c&d=%41+")
	f.Fuzz(func(t *testing.T, query, key, value string) {
		values, _ := url.ParseQuery(query)
		if _, err := parseFilter(values); err != nil {
			require.Equal(t, http.StatusBadRequest, problemOf(err).Code)
		}
		asSDKsDo := url.Values{url.PathEscape(key): {url.PathEscape(value)}}.Encode()
		parsed, err := parseFilter(url.Values{"metadata": {asSDKsDo}})
		require.NoError(t, err)
		require.Equal(t, map[string]string{key: value}, parsed.metadata)
	})
}

func FuzzAddress(f *testing.F) {
	f.Add("8000-iabc.localhost:3900", "iother", "49983")
	f.Add("127.0.0.1:3900", "iabc", "65536")
	f.Fuzz(func(t *testing.T, host, id, port string) {
		s := &server{domain: "localhost:3900"}
		to, isInside := s.addressOf(&http.Request{Host: host, URL: new(url.URL), Header: http.Header{idHeader: {id}, portHeader: {port}}})
		require.Equal(t, to.id != "", isInside)
		// A header never leads away from the sandbox that the host names.
		if named, _ := s.addressOf(&http.Request{Host: host, URL: new(url.URL)}); named.id != "" {
			require.Equal(t, named, to)
		} else if require.Equal(t, id, to.id); to.port != 0 {
			require.Equal(t, strings.TrimLeft(cmp.Or(port, "49983"), "0"), strconv.Itoa(int(to.port)))
		}
	})
}
