//go:build linux

package e2e

import (
	"io"
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

const monitored = `{"monitoring": {"filesystems": {"root": "/"}}}`

func measure(t *testing.T, d *harness.Daemon) outcome[*eipv1.DeviceMetricsResult] {
	return try(d.DeviceMetrics(harness.Context(t), &eipv1.DeviceMetricsParams{
		ExpectedDeviceId: d.Descriptor().GetDeviceId(), ExpectedGeneration: d.Descriptor().GetGeneration(),
	}))
}

func get(t *testing.T, url, token string) (status int, body string) {
	t.Helper()
	request := try(http.NewRequestWithContext(harness.Context(t), http.MethodGet, url, nil)).ok(t)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode, string(try(io.ReadAll(response.Body)).ok(t))
}

func TestMetricsComeInEachDialectsShape(t *testing.T) {
	t.Parallel()
	for _, config := range []harness.Config{{Carrier: harness.Stdio, Version: eipv1.Version_EIP_0_2}, {Carrier: harness.WebSocket}, {Carrier: harness.GRPC}} {
		config.JSON = monitored
		d := harness.Start(t, config)
		require.Contains(t, d.Descriptor().GetAvailableMethods(), "device.metrics")
		sample := measure(t, d).ok(t).GetSample()
		require.Positive(t, sample.GetSystem().GetMemoryTotalBytes())
		require.Positive(t, sample.GetFilesystems()["root"].GetMetrics().GetTotalBytes())
		require.Equal(t, d.Dialect().Version >= eipv1.Version_EIP_0_3, sample.GetDaemon() != nil)
	}
}

func TestPrometheusNeedsTheToken(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, harness.Config{Carrier: harness.HTTP, JSON: monitored})
	status, _ := get(t, server.Endpoint.URL+"/metrics", "")
	require.Equal(t, http.StatusUnauthorized, status)
	status, text := get(t, server.Endpoint.URL+"/metrics", server.Endpoint.Token)
	require.Equal(t, http.StatusOK, status)
	require.Regexp(t, `(?m)^a13n_envd_samples_total [1-9]`, text)
}

func TestWithoutMonitoringThereAreNoMetrics(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, harness.Config{Carrier: harness.HTTP})
	d := server.Connect(t, client.Options{})
	require.NotContains(t, d.Descriptor().GetAvailableMethods(), "device.metrics")
	measure(t, d).fails(t, eipv1.ErrorType_UNSUPPORTED)
	status, _ := get(t, server.Endpoint.URL+"/metrics", server.Endpoint.Token)
	require.Equal(t, http.StatusNotFound, status)
}

func TestHealthNeedsNoTokenAndNoHost(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, harness.Config{Carrier: harness.WebSocket, Env: []string{"A13N_ENVD_HEALTH_ENABLED=true", "A13N_ENVD_HEALTH_BIND=127.0.0.1:0"}})
	origin := "http://" + server.Address(t, "health listening")
	awaitHealth(t, origin)
	status, text := get(t, origin+"/healthz", "")
	require.Equal(t, http.StatusOK, status)
	require.Equal(t, "ok\n", text)
	status, _ = get(t, origin+"/metrics", "")
	require.Equal(t, http.StatusNotFound, status)
}

func awaitHealth(t *testing.T, origin string) {
	t.Helper()
	harness.Until(t, "the daemon is healthy", func() bool {
		status, _ := get(t, origin+"/healthz", "")
		return status == http.StatusOK
	})
}

func TestHealthWaitsForTheCarrierToListen(t *testing.T) {
	t.Parallel()
	// The daemon cannot listen until it has read its certificate from this FIFO.
	certificate, directory := harness.NewCertificate(t), t.TempDir()
	require.NoError(t, syscall.Mkfifo(directory+"/certificate", 0o600))
	require.NoError(t, os.WriteFile(directory+"/key", []byte(certificate.KeyPEM), 0o600))
	require.NoError(t, os.WriteFile(directory+"/token", []byte("token"), 0o600))
	launch := harness.Prepare(t, harness.Config{Env: []string{
		"A13N_ENVD_HEALTH_ENABLED=true", "A13N_ENVD_HEALTH_BIND=127.0.0.1:0", "A13N_ENVD_TRANSPORT=http", "A13N_ENVD_HTTP_BIND=127.0.0.1:0",
		"A13N_ENVD_HTTP_CREDENTIAL_FILE=" + directory + "/token",
		"A13N_ENVD_HTTP_TLS_CERT_FILE=" + directory + "/certificate", "A13N_ENVD_HTTP_TLS_KEY_FILE=" + directory + "/key",
	}})
	require.NoError(t, launch.Cmd.Start())
	defer func() { _, _ = launch.Cmd.Process.Kill(), launch.Cmd.Wait() }()
	origin := "http://" + (&harness.Server{Launch: launch}).Address(t, "health listening")

	status, _ := get(t, origin+"/healthz", "")
	require.Equal(t, http.StatusServiceUnavailable, status)
	require.NoError(t, os.WriteFile(directory+"/certificate", []byte("\uFEFF"+certificate.PEM), 0o600))
	awaitHealth(t, origin)
}
