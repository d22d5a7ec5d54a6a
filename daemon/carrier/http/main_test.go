package http

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	nethttp "net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"a13n-sandbox/daemon/carrier/internal/carriertest"
	"a13n-sandbox/daemon/carrier/listen"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

var (
	shared  carriertest.Daemon
	dialect = wire.Dialect{Version: eipv1.Version_EIP_0_3}
)

func TestMain(m *testing.M) {
	carriertest.Main(m, &shared, func(ctx context.Context, log *zap.Logger) error {
		return Carrier{Options: loopback()}.Serve(ctx, shared.Device, log)
	})
}

func loopback() listen.Options {
	return listen.Options{Bind: "127.0.0.1:0", CredentialFile: filepath.Join(shared.Directory, "token"), PlaintextScope: "loopback", CreateCredential: true}
}

// A host sends requests, in its Session once it has opened one.
type host struct {
	*testing.T
	address, bearer, session string
}

func newHost(t *testing.T, address string) *host {
	token, err := os.ReadFile(loopback().CredentialFile)
	require.NoError(t, err)
	return &host{T: t, address: address, bearer: "Bearer " + string(token)}
}

// request takes headers as names and values. An empty value removes one.
func (h *host) request(method, path string, body io.Reader, headers ...string) *nethttp.Request {
	r, err := nethttp.NewRequestWithContext(h.Context(), method, "http://"+h.address+path, body)
	require.NoError(h, err)
	headers = append([]string{"Authorization", h.bearer, "Content-Type", jsonType}, headers...)
	for i := 0; i < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i+1] == "" {
			r.Header.Del(headers[i])
		}
	}
	return r
}

func (h *host) transfer(method, handle, direction string, body io.Reader, headers ...string) *nethttp.Request {
	return h.request(method, transferPath, body,
		append([]string{"Content-Type", bytesType, sessionHeader, h.session, handleHeader, handle, directionHeader, direction}, headers...)...)
}

type answer struct {
	status int
	header nethttp.Header
	body   []byte
}

func (h *host) do(r *nethttp.Request) answer {
	response, err := nethttp.DefaultClient.Do(r)
	require.NoError(h, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	require.NoError(h, err)
	require.Equal(h, "no-store", response.Header.Get("Cache-Control"))
	if response.StatusCode >= 300 {
		require.Empty(h, body)
	}
	return answer{response.StatusCode, response.Header, body}
}

// begin sends r's head, then rest as it is, and leaves the connection open.
func (h *host) begin(r *nethttp.Request, rest string) net.Conn {
	conn, err := net.Dial("tcp", h.address)
	require.NoError(h, err)
	h.Cleanup(func() { _ = conn.Close() })
	require.NoError(h, conn.SetDeadline(time.Now().Add(time.Minute)))
	var head bytes.Buffer
	require.NoError(h, r.Header.Write(&head))
	_, err = fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: test\r\n%s%s", r.Method, r.URL.Path, &head, rest)
	require.NoError(h, err)
	return conn
}

func (h *host) statusOn(conn net.Conn) int {
	response, err := nethttp.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(h, err)
	require.NoError(h, response.Body.Close())
	return response.StatusCode
}

func (h *host) controlRequest(params proto.Message, headers ...string) *nethttp.Request {
	text := wire.AppendRequest(nil, dialect, wire.Envelope{ID: wire.NumberID(1), Session: h.session}, params)
	return h.request(nethttp.MethodPost, controlPath, bytes.NewReader(text), headers...)
}

func (h *host) try(params proto.Message) wire.Response {
	got := h.do(h.controlRequest(params))
	require.Equal(h, nethttp.StatusOK, got.status)
	response, err := wire.ParseResponse(got.body, dialect)
	require.NoError(h, err)
	return response
}

func call[Result proto.Message](h *host, params proto.Message) Result {
	response := h.try(params)
	require.Nil(h, response.Error)
	result := wire.MethodOf(params).NewResult()
	require.NoError(h, wire.UnmarshalJSON(response.Result, dialect, result))
	return result.(Result)
}

func operation() *eipv1.CallContext { return &eipv1.CallContext{OperationId: rand.Text()} }

func initialize() *eipv1.InitializeParams {
	return &eipv1.InitializeParams{SupportedProtocolVersions: []string{"0.3"}, Client: &eipv1.Software{Name: "test", Version: "1"}}
}

func openSession(t *testing.T) *host {
	h := newHost(t, shared.Address)
	device := call[*eipv1.InitializeResult](h, initialize()).GetDevice()
	h.session = call[*eipv1.SessionOpenResult](h, &eipv1.SessionOpenParams{
		ExpectedDeviceId: device.GetDeviceId(), ExpectedGeneration: device.GetGeneration(), ProtocolVersion: "0.3",
	}).GetSession().GetSessionId()
	call[*eipv1.EnvironmentReadinessResult](h, &eipv1.EnvironmentReadinessParams{Context: operation()})
	return h
}
