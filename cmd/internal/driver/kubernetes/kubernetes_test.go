package kubernetes

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/kubeapi"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
)

func TestOnlyAClusterThatTheUserHasChosenIsAsked(t *testing.T) {
	var requests atomic.Int64
	cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		http.Error(w, "no", http.StatusForbidden)
	}))
	defer cluster.Close()
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "config"))
	isAsked := func(currentNamespace string, config userconfig.Config) bool {
		require.NoError(t, os.WriteFile(os.Getenv("KUBECONFIG"), fmt.Appendf(nil,
			`{current-context: c, contexts: [{name: c, context: {cluster: c, namespace: %s}}], clusters: [{name: c, cluster: {server: %q}}]}`, currentNamespace, cluster.URL), 0o600))
		d, before := New(config), requests.Load()
		m := sandbox.NewManager(sandbox.Options{Drivers: []sandbox.Driver{d}, LockDirectory: t.TempDir()})
		_, _ = m.List(t.Context())
		_, _ = m.Find(t.Context(), "box")
		_, _ = m.Plan(t.Context(), sandbox.Spec{}, nil)
		_, _ = d.Leftovers(t.Context())
		assert.Equal(t, requests.Load() > before, d.Examine(t.Context()) == nil, "doctor asks the same ones")
		return requests.Load() > before
	}
	assert.False(t, isAsked("play", userconfig.Config{KubernetesImage: "ours:1"}))
	assert.True(t, isAsked("play", userconfig.Config{KubernetesNamespace: "play"}))

	require.NoError(t, New(userconfig.Config{}).remember())
	assert.True(t, isAsked("play", userconfig.Config{}))
	assert.False(t, isAsked("production", userconfig.Config{}))
}

func TestWhatACommandCouldReadOfTheClusterIsKeptFromItOrRefused(t *testing.T) {
	d := New(userconfig.Config{})
	own := d.newPod("box", "image:1")
	manifest := func() *kubeapi.Pod {
		return d.manifest(sandbox.Record{Name: "box", Spec: sandbox.Spec{Image: "image:1"}}, own, true)
	}
	text, err := json.Marshal(manifest())
	require.NoError(t, err)
	assert.Contains(t, string(text), `"automountServiceAccountToken":false,"enableServiceLinks":false`)

	admitted := manifest()
	admitted.Spec.InitContainers[1].Env = []kubeapi.Variable{{Name: "HTTPS_PROXY", Value: "http://user:password@proxy.test"}}
	require.NoError(t, checkAdmitted(manifest(), admitted))
	assert.Equal(t, []string{"PATH=/bin", "ftp_proxy=the image's"}, imageVariables([]string{
		"PATH=/bin", "HOSTNAME=box", "HTTPS_PROXY=http://user:password@proxy.test", "KUBERNETES_PORT_443_TCP=tcp://10.0.0.1:443", "KUBERNETES_SERVICE_HOST=10.0.0.1", "ftp_proxy=the image's",
	}, admitted))

	admitted.Spec.InitContainers[1].EnvFrom = []struct{}{{}}
	require.ErrorContains(t, checkAdmitted(manifest(), admitted), "envFrom")
	admitted = manifest()
	admitted.Spec.Containers[0].Mounts = append(admitted.Spec.Containers[0].Mounts, kubeapi.Mount{Name: "token", Path: "/var/run/secrets/cloud"})
	require.ErrorContains(t, checkAdmitted(manifest(), admitted), "/var/run/secrets/cloud")
}

func TestAnImageIsPinnedOnlyToItsOwnRepository(t *testing.T) {
	for id, want := range map[string]string{
		"docker.io/library/python@sha256:1": "docker.io/library/python@sha256:1",
		"docker.io/library/py@sha256:1":     "docker.io/library/python:3",
		"docker.io/library/import@sha256:1": "docker.io/library/python:3",
		"sha256:1":                          "docker.io/library/python:3",
	} {
		assert.Equal(t, want, pinned("docker.io/library/python:3", id))
	}
}

const formatOne = `{"format":1,"name":"box","id":"sandbox-1","created":"2026-01-02T03:04:05Z","spec":{"preset":"base","home_mount":"none","network":"none"},
"pod":{"name":"a13n-box-1","uid":"u","image":"ours:1","volume":"/.a13n-v","disk_bytes":1024,"account":{"uid":1000,"gid":1000},"directory":"/workspace"},
"stopped":true,"checkpoints":[{"tag":"1","created":"2026-01-02T03:04:06Z","file":"f"}],"kept":{"note/note":"dG9rZW4="}}`

func TestARecordOpensOrSaysWhyNot(t *testing.T) {
	s, err := parseRecord([]byte(formatOne))
	require.NoError(t, err)
	assert.Equal(t, []any{"a13n-box-1", uint32(1000), true, "f", "token"}, []any{s.Pod.Name, s.Pod.Account.UID, s.Stopped, s.Checkpoints[0].File, string(s.Kept["note/note"])})
	_, err = parseRecord([]byte(`{"format":2,"pod":[]}`))
	require.ErrorIs(t, err, sandbox.ErrLaterFormat)
	_, err = parseRecord([]byte(formatOne[:len(formatOne)-3]))
	require.EqualError(t, err, "has a damaged record, so it can only be deleted")
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte(formatOne))
	d := &Driver{api: new(kubeapi.Client)}
	f.Fuzz(func(t *testing.T, text []byte) {
		p := d.placeOf(&kubeapi.Secret{Data: map[string][]byte{recordKey: text}})
		p.judge(nil)
		require.Error(t, p.Record().Err, "a sandbox without a pod cannot be used")
	})
}
