//go:build linux

package e2e

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

// dialled are the carriers on which a daemon listens.
var dialled = []harness.Carrier{harness.HTTP, harness.GRPC}

// requireRefused wants an error that gives its reason, and does not invite another try.
func requireRefused(t *testing.T, endpoint client.Endpoint, why string) {
	t.Helper()
	_, err := client.Dial(harness.Context(t), endpoint, client.Options{})
	require.ErrorContains(t, err, why)
	require.NotErrorIs(t, err, client.ErrDisconnected)
}

func requireExecRefused(t *testing.T, token, why string, flags ...string) {
	t.Helper()
	c := newCLI(t, append(flags, "--", "echo", "ran")...)
	c.Env = append(c.Env, "A13N_SANDBOX_TOKEN="+token)
	require.Equal(t, 125, c.exitCode(t))
	require.Contains(t, c.stderr.String(), why)
	require.False(t, token != "" && strings.Contains(c.stderr.String(), token), "the token was printed")
	require.Empty(t, c.stdout.String())
}

func TestAnUntrustedPeerOnEitherSideIsRefusedAndToldWhy(t *testing.T) {
	t.Parallel()
	harness.Over(t, dialled, func(t *testing.T) {
		server := harness.Serve(t, harness.Config{TLS: true})
		url, token, trust := server.Endpoint.URL, server.Endpoint.Token, server.Endpoint.TLS
		misnamed := trust.Clone()
		misnamed.ServerName = "another.test"

		requireRefused(t, client.Endpoint{URL: url, TLS: trust}, "wants a token")
		requireRefused(t, client.Endpoint{URL: url, TLS: trust, Token: token + "x"}, "refused the token")
		requireRefused(t, client.Endpoint{URL: url, Token: token}, "certificate is not trusted")
		requireRefused(t, client.Endpoint{URL: url, Token: token, TLS: harness.NewCertificate(t).Trust()}, "certificate is not trusted")
		requireRefused(t, client.Endpoint{URL: url, Token: token, TLS: misnamed}, "another.test")
		requireExecRefused(t, "", "wants a token", "--url", url, "--ca-file", server.CAFile)
		requireExecRefused(t, token[1:], "refused the token", "--url", url, "--ca-file", server.CAFile)
		requireExecRefused(t, token, "certificate is not trusted", "--url", url)
		require.Equal(t, "in\n", server.Connect(t, client.Options{}).Open(t).Sh(t, "echo in"))
	})
}

func TestARedirectIsNotFollowed(t *testing.T) {
	t.Parallel()
	var followed atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { followed.Store(true) }))
	defer elsewhere.Close()
	redirector := httptest.NewUnstartedServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	redirector.Config.Protocols = new(http.Protocols)
	redirector.Config.Protocols.SetHTTP1(true)
	redirector.Config.Protocols.SetUnencryptedHTTP2(true)
	redirector.Start()
	defer redirector.Close()

	for _, scheme := range []string{"http://", "grpc://"} {
		url := scheme + redirector.Listener.Addr().String()
		requireRefused(t, client.Endpoint{URL: url, Token: "made-up"}, "no redirect is followed")
		requireExecRefused(t, "made-up", "no redirect is followed", "--url", url)
	}
	require.False(t, followed.Load())
}

func TestExecReachesADaemonByURL(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]harness.Config{
		"http://": {Carrier: harness.HTTP}, "https://": {Carrier: harness.HTTP, TLS: true},
		"grpc://": {Carrier: harness.GRPC}, "grpcs://": {Carrier: harness.GRPC, TLS: true}, "unix://": {Carrier: harness.GRPC, Socket: true},
	} {
		server, nap := harness.Serve(t, config), harness.NewNap()
		flags := []string{"--url", server.Endpoint.URL}
		if config.TLS {
			saved := server.Write(t, "saved", "\uFEFF"+server.Endpoint.Token+"\r\n")
			flags = append(flags, "--ca-file", server.CAFile, "--token-file", saved)
		}
		c := newCLI(t, append(flags, "--", "sh", "-c", "setsid "+string(nap)+" >&- 2>&- & cat; pwd >&2; exit 42")...)
		if !config.TLS {
			c.Env = append(c.Env, "A13N_SANDBOX_TOKEN="+server.Endpoint.Token)
		}
		stdin, stdout := c.talk(t)
		try(stdin.Write([]byte(name))).ok(t)
		expect(t, stdout, name)
		nap.Await(t, 1)
		require.NoError(t, stdin.Close())
		require.Equal(t, 42, c.exitCode(t), name)
		require.Equal(t, server.Workspace+"\n", c.stderr.String())
		require.Zero(t, nap.Count(), "the Session was left open")
	}
}

func TestExecNamesAMistakeInItsURLFlags(t *testing.T) {
	t.Parallel()
	directory := harness.Directory(t)
	url, empty := "unix://"+directory+"/absent.sock", directory+"/empty"
	require.NoError(t, os.WriteFile(empty, nil, 0o600))
	requireExecRefused(t, "", "absent.sock", "--url", url)
	requireExecRefused(t, "", "is empty", "--url", url, "--token-file", empty)
	requireExecRefused(t, "made-up", "no such file", "--url", url, "--token-file", "made-up")
	requireExecRefused(t, "", "no PEM certificate", "--url", url, "--ca-file", empty)
	requireExecRefused(t, "", "choose one", "--url", url, "--local")
	requireExecRefused(t, "", "need --url", "--local", "--ca-file", empty)
}

func TestACallersDialerCarriesGRPC(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, harness.Config{Carrier: harness.GRPC, Socket: true})
	socket := strings.TrimPrefix(server.Endpoint.URL, "unix://")
	server.Endpoint = client.Endpoint{Dialer: func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", socket) }}
	s := server.Connect(t, client.Options{}).Open(t)

	// A second client needs only the ID, and takes nothing from the first.
	guest := server.Connect(t, client.Options{}).JoinSession(&eipv1.SessionDescriptor{SessionId: s.Descriptor().GetSessionId()})
	try(guest.Run(s.Ctx, harness.Sh("echo guest > a"), client.Streams{})).ok(t)
	require.Equal(t, "guest\n", s.Sh(t, "cat a"))
}

func TestACommandCannotReadTheCredential(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	harness.Over(t, harness.Networked, func(t *testing.T) {
		server := harness.Serve(t, harness.Config{})
		s, daemon := server.Connect(t, client.Options{}).Open(t), "/proc/"+strconv.Itoa(server.Cmd.Process.Pid)
		for _, path := range []string{server.TokenFile, daemon + "/environ", daemon + "/mem"} {
			require.Contains(t, string(s.Exec(t, client.Argv("cat", path)).GetOutput().GetStderr().GetPreview()), "Permission denied")
		}
		try(s.Download(s.Ctx, new(strings.Builder), &eipv1.FileOpenReaderParams{Path: server.TokenFile})).fails(t, eipv1.ErrorType_DENIED)
		require.NotContains(t, s.Sh(t, "env; cat "+daemon+"/cmdline /proc/$PPID/cmdline"), server.Endpoint.Token)
	})
}

func TestACommandCannotOpenTheSocket(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	server := harness.Serve(t, harness.Config{Carrier: harness.GRPC, Socket: true})
	result := server.Connect(t, client.Options{}).Open(t).Exec(t, client.Argv(harness.Binary(t, "a13n-sandbox"), "exec", "--url", server.Endpoint.URL, "--", "true"))
	require.Contains(t, string(result.GetOutput().GetStderr().GetPreview()), "permission denied")
}
