package client

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// These only judge an address, and dial nothing.
func TestAnEndpointIsCheckedBeforeAnyTokenLeaves(t *testing.T) {
	for _, endpoint := range []Endpoint{
		{URL: "http://127.0.0.1:1"}, {URL: "grpc://[::1]:1"}, {URL: "http://LocalHost:1/"}, {URL: "unix:///run/a b.sock"},
		{URL: "https://far.test"}, {URL: "grpcs://far.test:1"}, {URL: "http://far.test", AllowPlaintext: true},
	} {
		_, err := endpoint.address()
		require.NoError(t, err, endpoint.URL)
	}
	for url, why := range map[string]string{
		"http://far.test":                "in the clear",
		"grpc://localhost.far.test:1":    "in the clear",
		"https://user:secret@far.test":   "no user",
		"https://far.test/?token=secret": "no user",
		"https://far.test/secret":        "no path",
		"https://far.test:secret":        "malformed",
		"unix://envd.sock":               "absolute path",
		"ws://far.test":                  "must start with",
		"":                               "must start with",
	} {
		_, err := Endpoint{URL: url}.address()
		require.ErrorContains(t, err, why, url)
		require.NotContains(t, err.Error(), "secret")
	}
	_, err := Endpoint{URL: "https://far.test", Token: "two\nlines"}.address()
	require.ErrorContains(t, err, "one line")
}

func TestAcceptRefusesADaemonWithoutTheToken(t *testing.T) {
	for _, given := range []struct{ token, header string }{{"right", ""}, {"right", "Bearer wrong"}, {"right", "right"}, {"", "Bearer "}} {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
		r.Header.Set("Authorization", given.header)
		_, err := Accept(w, r, given.token, Options{})
		require.ErrorContains(t, err, "missing or wrong")
		require.Equal(t, http.StatusUnauthorized, w.Code)
	}
}

func TestAnHTTPRefusalSaysWhetherToTryAgain(t *testing.T) {
	dial := func(status int) error {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		defer server.Close()
		_, err := Dial(t.Context(), Endpoint{URL: server.URL}, Options{})
		return err
	}
	require.Equal(t, eipv1.ErrorType_BUSY, wire.TypeOf(dial(http.StatusTooManyRequests)))
	require.ErrorIs(t, dial(http.StatusBadGateway), ErrDisconnected)
	require.ErrorContains(t, dial(http.StatusNotFound), "404 Not Found")
	require.ErrorContains(t, dial(http.StatusOK), "does not speak EIP")
}

func TestALostConnectionIsNoCleanEnd(t *testing.T) {
	p, s := connectToPeer(t, eipv1.Version_EIP_0_4)
	done := stat(t.Context(), s, &eipv1.FileStatParams{Path: "/a"})
	p.expect(new(eipv1.FileStatParams))
	require.NoError(t, p.Close())

	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		panic(http.ErrAbortHandler)
	}))
	defer server.Close()
	_, overHTTP := Dial(t.Context(), Endpoint{URL: server.URL}, Options{})

	for _, err := range []error{done(), overHTTP} {
		require.ErrorIs(t, err, ErrDisconnected)
		require.NotErrorIs(t, err, io.EOF)
	}
}
