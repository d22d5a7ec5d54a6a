package apiserver

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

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

func FuzzSignature(f *testing.F) {
	f.Add("/tmp/a b+c", "user", int64(4_000_000_000))
	f.Add("a:write:root", "", int64(-1))
	f.Fuzz(func(t *testing.T, path, user string, until int64) {
		expiration := strconv.FormatInt(until, 10)
		sum := sha256.Sum256([]byte(path + ":read:" + user + ":token:" + expiration))
		query := url.Values{"path": {path}, "username": {user}, "signature_expiration": {expiration}}.Encode()
		address := &url.URL{RawQuery: query + "&signature=v1_" + base64.RawStdEncoding.EncodeToString(sum[:])}
		hadExpired := until < time.Now().Unix()
		signed := signatureOf(&http.Request{Method: http.MethodGet, URL: address})
		require.True(t, signed.isBy("token"))
		require.False(t, signed.isBy("another"))
		require.True(t, signed.hasExpired || !hadExpired)
		require.False(t, signatureOf(&http.Request{Method: http.MethodPost, URL: address}).isBy("token"))
	})
}

func FuzzImagePattern(f *testing.F) {
	f.Add("registry.example.com/evals/*", "registry.example.com/evals/tool:1")
	f.Add("*.example.com/*", "elsewhere.org/eu.example.com/tool:1")
	f.Fuzz(func(t *testing.T, pattern, reference string) {
		// Only the very registry that a pattern spells may be private, or get a login.
		if isNamed, _ := (&flags{images: []string{pattern}}).allowsImage(reference); isNamed {
			named, _, _ := strings.Cut(pattern, "/")
			registry, _, _ := strings.Cut(reference, "/")
			require.Equal(t, named, registry)
		}
	})
}
