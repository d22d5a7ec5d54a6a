package egress

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/egress/gatewaypb"
	"a13n-sandbox/egress/internal/policy"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

func TestBadSettingsAreNamedWithoutTheirPasswords(t *testing.T) {
	for _, setting := range []string{"ALL_PROXY=socks4://me:hunter2@p.test", "HTTPS_PROXY=http://me:hunter2@[", "SSL_CERT_FILE=/no/such/file"} {
		_, err := NewService(Options{}, []string{setting})
		name, _, _ := strings.Cut(setting, "=")
		require.ErrorContains(t, err, name)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAGatewayGetsNoOtherVariableOfTheDaemon(t *testing.T) {
	s, err := NewService(Options{}, []string{"https_proxy=p.test", "A13N_ENVD_TOKEN=hunter2"})
	require.NoError(t, err)
	require.Equal(t, "p.test", s.settings().GetProxyVariables()["HTTPS_PROXY"])
	require.NotContains(t, s.settings().String(), "hunter2")
}

func TestResolverFilesAreSentOnlyWhenTheyHaveChanged(t *testing.T) {
	hosts := "10.0.0.1 first.test"
	s, err := NewService(Options{ResolverFiles: func() (string, string, error) { return "", hosts, nil }}, nil)
	require.NoError(t, err)
	first := s.settings().GetResolverFiles()
	require.Equal(t, hosts, string(first.GetHosts()))
	require.Empty(t, s.ResolverFiles(first.GetVersion()).GetHosts())
	hosts = "10.0.0.2 second.test"
	require.Equal(t, hosts, string(s.ResolverFiles(first.GetVersion()).GetHosts()))
}

func TestAnUpdateThatIsNotEnforcedChangesNothing(t *testing.T) {
	s, err := NewService(Options{}, nil)
	require.NoError(t, err)
	n, err := s.NewNetwork(&eipv1.EgressPolicy{Destinations: &eipv1.EgressDestinations{Mode: new(eipv1.EgressDestinations_Public)}})
	require.NoError(t, err)
	_, err = n.Update(&eipv1.EgressUpdateParams{ExpectedRevision: 1}, func(*gatewaypb.Policy) error { return errors.ErrUnsupported })
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.EqualValues(t, 1, n.Status().GetRevision())
}

func TestAQuestionIsAboutOneName(t *testing.T) {
	checked, err := CheckQuestion(&eipv1.HostQuestion{Host: "OK.test.", Port: 443})
	require.NoError(t, err)
	require.Equal(t, "ok.test", checked.GetHost())
	for _, asked := range []*eipv1.HostQuestion{nil, {Host: "*.test"}, {Host: "ok.test", Port: 1 << 16}, {Host: "ok.test", Reason: strings.Repeat("x", maxReason+1)}} {
		_, err := CheckQuestion(asked)
		require.Error(t, err)
	}
}

// Or a command could end its own gateway, with a request that a denial quotes.
func FuzzADecisionPassesWhateverItQuotes(f *testing.F) {
	f.Add("the header \x1b[2J\xff\n")
	f.Add("x" + strings.Repeat("é", 4<<10))
	f.Fuzz(func(t *testing.T, text string) {
		_, err := CheckDecision(&eipv1.EgressDecision{Protocol: eipv1.EgressProtocol_HTTP, Host: "ok.test", Rule: policy.Printable(text)})
		require.NoError(t, err)
	})
}
