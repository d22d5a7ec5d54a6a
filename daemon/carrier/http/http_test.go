package http

import (
	"context"
	"fmt"
	"io"
	nethttp "net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"a13n-sandbox/daemon/carrier/internal/carriertest"
	"a13n-sandbox/daemon/carrier/listen"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// serveAnother serves the shared Device on a second listener.
func serveAnother(t *testing.T, options listen.Options, grace time.Duration) (*handler, *host) {
	listener, err := listen.TCP(options, "http/1.1", zap.NewNop())
	require.NoError(t, err)
	h := &handler{listener: listener, connection: shared.Device.ShareJSON(listener.Principal("http")), requestBytes: carriertest.RequestBytes, pace: pace{grace, 1 << 20}}
	server := newServer(h, zap.NewNop())
	server.ReadHeaderTimeout = 0 // a short grace is for bodies
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return h, newHost(t, listener.Addr().String())
}

// unsized hides a body's length, so that it is sent in chunks.
func unsized(text string) io.Reader { return io.MultiReader(strings.NewReader(text)) }

func TestEachFaultHasItsStatusAndTheFirstWins(t *testing.T) {
	h := newHost(t, shared.Address)
	post := func(path string, body io.Reader, headers ...string) *nethttp.Request {
		return h.request(nethttp.MethodPost, path, body, headers...)
	}
	tooLong := strings.Repeat(" ", carriertest.RequestBytes+1)
	for name, c := range map[string]struct {
		request *nethttp.Request
		status  int
	}{
		"GET":                 {h.request("GET", controlPath+"?a", nil, "Authorization", ""), 405},
		"DELETE of control":   {h.request("DELETE", controlPath, nil), 405},
		"a CORS preflight":    {h.request("OPTIONS", controlPath, nil), 405},
		"a query":             {post(controlPath+"?a", nil, "Authorization", ""), 400},
		"an empty query":      {post(controlPath+"?", nil), 400},
		"no token":            {post("/other", nil, "Authorization", "", "Cookie", "a=b"), 401},
		"a wrong token":       {post(controlPath, nil, "Authorization", h.bearer+"0"), 401},
		"a cookie":            {post("/other", nil, "Cookie", "a=b"), 400},
		"an encoding":         {post(controlPath, nil, "Content-Encoding", "identity"), 400},
		"another path":        {post(controlPath+"/", nil), 404},
		"no type":             {post(controlPath, nil, "Content-Type", ""), 415},
		"a charset":           {post(controlPath, nil, "Content-Type", jsonType+"; charset=utf-8"), 415},
		"a transfer header":   {post(controlPath, nil, handleHeader, "h", sessionHeader, "s"), 415},
		"a Session header":    {post(controlPath, nil, sessionHeader, "s"), 400},
		"not UTF-8":           {post(controlPath, strings.NewReader("\"\xff\"")), 400},
		"too long":            {post(controlPath, strings.NewReader(tooLong)), 413},
		"too long, in chunks": {post(controlPath, unsized(tooLong)), 413},
		"just long enough":    {post(controlPath, unsized(tooLong[1:])), 200},
		"a type in capitals":  {post(controlPath, nil, "Content-Type", "Application/JSON"), 200},
		"metrics, no token":   {h.request("GET", metricsPath, nil, "Authorization", ""), 401},
		"metrics by POST":     {post(metricsPath, nil), 404},
	} {
		assert.Equal(t, c.status, h.do(c.request).status, name)
	}
	assert.NotContains(t, fmt.Sprint(shared.Logs.All()), strings.TrimPrefix(h.bearer, "Bearer "))
}

func TestARefusedTokenIsToldWhy(t *testing.T) {
	h := newHost(t, shared.Address)
	got := h.do(h.controlRequest(initialize(), "Authorization", "Bearer wrong"))
	assert.Contains(t, got.header.Get("WWW-Authenticate"), listen.ErrWrongToken.Error())
}

func TestAnEIPErrorIsA200(t *testing.T) {
	h := newHost(t, shared.Address)
	got := h.do(h.request("POST", controlPath, strings.NewReader("{")))
	assert.Equal(t, 200, got.status)
	assert.Equal(t, jsonType, got.header.Get("Content-Type"))
	assert.Contains(t, string(got.body), `"parse_error"`)
}

func TestAHeaderOptsOneRequestInToExtensions(t *testing.T) {
	h := newHost(t, shared.Address)
	const request = `{"jsonrpc":"2.0","id":1,"method":"%s","params":%s}`
	body := func(method, params string, headers ...string) string {
		return string(h.do(h.request("POST", controlPath, strings.NewReader(fmt.Sprintf(request, method, params)), headers...)).body)
	}
	device, err := wire.ParseResponse([]byte(body("initialize", `{"client":{"name":"test","version":"1"}}`)), wire.Newest)
	require.NoError(t, err)
	require.Nil(t, device.Error)
	assert.Contains(t, body("device.describe", "{}", extensionsHeader, "true"), `"file.tree"`)
	assert.NotContains(t, body("device.describe", "{}"), `"file.tree"`)
}

func TestADisconnectCancelsNoOperation(t *testing.T) {
	h := openSession(t)
	dir := t.TempDir()
	gate := filepath.Join(dir, "gate")
	require.NoError(t, unix.Mkfifo(gate, 0o600))
	params := &eipv1.ShellExecParams{Context: operation(), Request: &eipv1.CommandRequest{Cwd: dir, Command: &eipv1.Command{
		Kind: &eipv1.Command_Shell{Shell: &eipv1.ShellCommand{ProfileId: "default", Script: "cat gate >>lines"}},
	}}}
	ctx, disconnect := context.WithCancel(t.Context())
	request, gone := h.controlRequest(params).WithContext(ctx), make(chan error)
	go func() {
		_, err := nethttp.DefaultClient.Do(request) //nolint:bodyclose // It is cancelled before it has one.
		gone <- err
	}()
	pipe, err := os.OpenFile(gate, os.O_WRONLY, 0) // returns once the command runs
	require.NoError(t, err)
	disconnect()
	require.ErrorIs(t, <-gone, context.Canceled)
	_, err = pipe.WriteString("once\n")
	require.NoError(t, err)
	require.NoError(t, pipe.Close())

	for wire.TypeOf(h.try(params).Error) == eipv1.ErrorType_OPERATION_IN_PROGRESS {
		t.Log("still running")
	}
	assert.Equal(t, eipv1.Outcome_SUCCEEDED, call[*eipv1.ShellExecResult](h, params).GetReceipt().GetOutcome())
	lines, err := os.ReadFile(filepath.Join(dir, "lines"))
	require.NoError(t, err)
	assert.Equal(t, "once\n", string(lines))
}

func TestTLSCarriesHTTP1Only(t *testing.T) {
	options := loopback()
	certFile, keyFile, config := carriertest.Certificate(t)
	options.TLSCertFile, options.TLSKeyFile, options.PlaintextScope = certFile, keyFile, ""
	_, h := serveAnother(t, options, time.Minute)
	request := h.controlRequest(initialize())
	request.URL.Scheme = "https"
	response, err := (&nethttp.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}).RoundTrip(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.Equal(t, "HTTP/1.1 200 OK", response.Proto+" "+response.Status)
}

func TestWithoutMetricsTheirRouteIsUnknown(t *testing.T) {
	_, h := serveAnother(t, loopback(), time.Minute)
	assert.Equal(t, 404, h.do(h.request("GET", metricsPath, nil)).status)
}

func TestABodyThatStallsIsGivenUp(t *testing.T) {
	_, h := serveAnother(t, loopback(), 10*time.Millisecond)
	assert.Equal(t, 400, h.statusOn(h.begin(h.request("POST", controlPath, nil), "Content-Length: 100\r\n\r\n{")))
}

func TestAnUnauthenticatedBodyIsNotWaitedFor(t *testing.T) {
	h := newHost(t, shared.Address)
	assert.Equal(t, 401, h.statusOn(h.begin(h.request("POST", controlPath, nil, "Authorization", ""), "Content-Length: 100\r\n\r\n")))
}

func TestAtCapacityRequestsAreToldToWait(t *testing.T) {
	server, h := serveAnother(t, loopback(), time.Minute)
	status := func(bytes int) int {
		return h.do(h.request("POST", controlPath, strings.NewReader(strings.Repeat(" ", bytes)))).status
	}
	server.requests.Add(maxRequests)
	assert.Equal(t, 429, status(1))
	server.requests.Add(-maxRequests)

	server.buffered.Add(largeBodies * carriertest.RequestBytes)
	assert.Equal(t, 429, status(smallBodyBytes+1))
	assert.Equal(t, 200, status(smallBodyBytes), "large bodies crowd out no small one")
	server.buffered.Add(-largeBodies * carriertest.RequestBytes)
	assert.Equal(t, 200, status(smallBodyBytes+1))
	assert.Zero(t, server.buffered.Load())
}

func TestCommandsUnderTheDaemonsOwnAccountAreWarnedOf(t *testing.T) {
	assert.Equal(t, 1, shared.Logs.FilterLevelExact(zap.WarnLevel).FilterField(zap.String("path", loopback().CredentialFile)).Len())
}
