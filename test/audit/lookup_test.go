//go:build linux

package audit_test

import (
	"net/http"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

func TestTheCLIAsksOnceForASessionsOwnerEpoch(t *testing.T) {
	t.Parallel()
	harness.Over(t, []harness.Carrier{harness.HTTP, harness.GRPC}, func(t *testing.T) {
		log := newLog(t)
		server := harness.Serve(t, log.config("A13N_ENVD_PERMISSIONS_ALLOW=process.list"))
		s := server.Connect(t, client.Options{Version: eipv1.Version_EIP_0_4}).Open(t)
		id := s.Descriptor().GetSessionId()
		_, err := s.Daemon.AttachSession(s.Ctx, &eipv1.SessionDescriptor{SessionId: id, OwnerEpoch: 5000})
		require.NoError(t, err)

		before := len(log.records(t, ""))
		output, err := exec.CommandContext(s.Ctx, harness.Binary(t, "a13n-sandbox"),
			"session", "ps", "--url", server.Endpoint.URL, "--token-file", server.TokenFile, "--session", id).CombinedOutput()
		require.NoError(t, err, "%s", output)
		var actions []string
		for _, r := range log.records(t, "")[before:] {
			actions = append(actions, r["action"])
		}
		require.Equal(t, []string{"initialize", "session.find", "process.list"}, actions)
		require.Equal(t, []string{id + " | allowed | succeeded"}, log.story(t, "session.find"))
	})
}

func TestAScrapeIsHeldToTheRulesAndRecorded(t *testing.T) {
	t.Parallel()
	for rule, want := range map[string]struct {
		status int
		story  string
	}{
		"A13N_ENVD_PERMISSIONS=read-only":            {http.StatusOK, "allowed | succeeded"},
		"A13N_ENVD_PERMISSIONS_ALLOW=device.metrics": {http.StatusOK, "allowed | succeeded"},
		"A13N_ENVD_PERMISSIONS_ALLOW=file.*":         {http.StatusForbidden, "denied | refused: mode none"},
		"A13N_ENVD_PERMISSIONS_DENY=device.metrics":  {http.StatusForbidden, "denied | refused: deny device.metrics"},
		"A13N_ENVD_PERMISSIONS_ASK=device.metrics":   {http.StatusForbidden, "denied | refused: ask device.metrics: not approved in time"},
	} {
		log := newLog(t)
		config := log.config(rule, "A13N_ENVD_PERMISSIONS_ASK_TIMEOUT_MS=1", "A13N_ENVD_APPROVAL_BY_HOSTS=true", "A13N_ENVD_ALLOW_SUDO=false")
		config.Carrier, config.JSON = harness.HTTP, `{"monitoring": {}}`
		server := harness.Serve(t, config)
		request, err := http.NewRequestWithContext(harness.Context(t), http.MethodGet, server.Endpoint.URL+"/metrics", nil)
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+server.Endpoint.Token)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, want.status, response.StatusCode, rule)
		require.Equal(t, []string{"GET /metrics | " + want.story}, log.story(t, "device.metrics"), rule)
	}
}
