package config

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/daemon/carrier/listen"
	"a13n-sandbox/daemon/connect"
	"a13n-sandbox/daemon/metrics"
)

func TestAListenersTokenIsPrivateAndInTheStateDirectory(t *testing.T) {
	config, err := env("TRANSPORT=grpc", "GRPC_BIND=[::]:1", "GRPC_TLS_CERT_FILE=/c", "GRPC_TLS_KEY_FILE=/k", "RUNTIME_DIR=/r", "HEALTH_ENABLED=1").try(t)
	require.NoError(t, err)
	assert.Equal(t, listen.Options{
		Bind: "[::]:1", CredentialFile: "/r.state/grpc-token", CreateCredential: true, TLSCertFile: "/c", TLSKeyFile: "/k",
	}, config.GRPC.Options)
	assert.ElementsMatch(t, []string{"/r", "/r.state", "/r.state/grpc-token", "/k"}, config.Daemon.Sessions.Private)
	assert.Equal(t, "127.0.0.1:8080", config.HealthBind)
}

func TestCarrierMistakesNameTheirRemedy(t *testing.T) {
	for want, l := range map[string]launch{
		"needs A13N_ENVD_HTTP_BIND":         env("TRANSPORT=http"),
		"needs TLS":                         env("TRANSPORT=http", "HTTP_BIND=127.0.0.1:1"),
		"go together":                       env("TRANSPORT=http", "HTTP_BIND=127.0.0.1:1", "HTTP_TLS_KEY_FILE=/k"),
		"but A13N_ENVD_HTTP_BIND is not":    env("TRANSPORT=http", "HTTP_BIND=0.0.0.0:1", "HTTP_PLAINTEXT_SCOPE=loopback"),
		"needs A13N_ENVD_GRPC_SOCKET or":    env("TRANSPORT=grpc"),
		"goes with no other":                env("TRANSPORT=grpc", "GRPC_SOCKET=/s", "GRPC_CREDENTIAL_FILE=/t"),
		"needs A13N_ENVD_REVERSE_WS_CRED":   env("TRANSPORT=reverse_websocket", "REVERSE_WS_URL=wss://h"),
		"must have no user name":            env("TRANSPORT=reverse_websocket", "REVERSE_WS_URL=wss://hunter2@h"),
		`unknown flag "--host"`:             args("--host", "a"),
		"connect needs a Host's URL":        {command: Connect},
		"argument 2 is neither":             {command: Connect, args: []string{"a", "b"}},
		"--instance: must have 1 to 64 let": {command: Connect, args: []string{"a", "--instance", "../b"}},
	} {
		_, err := l.try(t)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestConnectIgnoresWhatItDecidesItself(t *testing.T) {
	directory := realDirectory(t)
	t.Chdir(directory)
	config, err := launch{
		command: Connect,
		args:    []string{"--host", "lab", "https://h/a=b", "--ca-file=ca.pem"},
		env:     []string{"TRANSPORT=http", "GRPC_SOCKET=/s", "RUNTIME_DIR=/r", "DEVICE_ID=d", "NAME=image"},
	}.try(t)
	require.NoError(t, err)
	assert.Equal(t, connect.Options{Target: "https://h/a=b", Host: "lab", Instance: "default", CAFile: filepath.Join(directory, "ca.pem")}, config.Pairing)
	assert.Equal(t, []string{"/home/ada/.a13n-envd"}, config.Daemon.Sessions.Private)
	assert.Equal(t, "image", config.Daemon.Name)
}

func TestMonitoringIsOnUnderConnectOrWithAnyObject(t *testing.T) {
	on := &metrics.Options{SampleInterval: 10 * time.Second}
	assert.Equal(t, on, inline(`{"monitoring":{}}`).load(t).Monitoring)
	assert.Equal(t, &metrics.Options{SampleInterval: time.Second, Filesystems: map[string]string{"work": "/w"}, CgroupDirectory: "/c"},
		inline(`{"monitoring":{"sample_interval_ms":1000,"filesystems":{"work":"/w"},"cgroup_v2_directory":"/c"}}`).load(t).Monitoring)
	assert.Nil(t, launch{file: `{"monitoring":{"sample_interval_ms":1000}}`, json: `{"monitoring":null}`}.load(t).Monitoring)
	assert.Equal(t, on, launch{command: Connect, args: []string{"lab"}}.load(t).Monitoring)
	assert.Nil(t, launch{command: Connect, args: []string{"lab"}, json: `{"monitoring":null}`}.load(t).Monitoring)
}
