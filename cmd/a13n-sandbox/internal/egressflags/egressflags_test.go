package egressflags

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func policyOf(t *testing.T, args ...string) (*eipv1.EgressPolicy, error) {
	t.Helper()
	flags, cmd := new(Flags), new(cobra.Command)
	flags.Register(cmd)
	flags.RegisterAllowEgress(cmd)
	require.NoError(t, cmd.ParseFlags(args))
	return flags.Policy()
}

func fileOf(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestOnlyNoFlagsMeanNoPolicy(t *testing.T) {
	policy, err := policyOf(t)
	require.NoError(t, err)
	require.Nil(t, policy)

	policy, err = policyOf(t, "--allow-host", "")
	require.NoError(t, err)
	require.NotNil(t, policy.GetDestinations().GetAllowlist())
	require.Empty(t, policy.GetDestinations().GetAllowlist().GetHosts())

	policy, err = policyOf(t, "--allow-egress")
	require.NoError(t, err)
	require.NotNil(t, policy.GetDestinations().GetPublic())
}

func TestASecretAllowsItsHosts(t *testing.T) {
	t.Setenv("TOK", "hunter2")
	policy, err := policyOf(t, "--allow-host", "a.test,b.test", "--secret", "TOK:c.test,d.test:8443")
	require.NoError(t, err)
	require.Equal(t, []string{"a.test", "b.test", "c.test", "d.test:8443"}, policy.GetDestinations().GetAllowlist().GetHosts())
	require.Equal(t, "hunter2", policy.Secrets[0].Value)
	require.Equal(t, []string{"c.test", "d.test:8443"}, policy.Secrets[0].InjectHosts)
}

func TestASecretComesFromAFileAsSaved(t *testing.T) {
	for _, text := range []string{"hunter2", "hunter2\n", "\ufeffhunter2\r\n", "hunter2\n\n", "\r\nhunter2 \r\n\r\n", "\xff\xfeh\x00u\x00n\x00t\x00e\x00r\x002\x00\r\x00\n\x00"} {
		t.Setenv("TOK_FILE", fileOf(t, text))
		policy, err := policyOf(t, "--secret", "TOK:a.test")
		require.NoError(t, err)
		require.Equal(t, "hunter2", policy.Secrets[0].Value)
	}
}

func TestListsMayHaveSpaces(t *testing.T) {
	t.Setenv("TOK", "hunter2")
	policy, err := policyOf(t, "--allow-host", "a.test, b.test", "--secret", "TOK: c.test , d.test")
	require.NoError(t, err)
	require.Equal(t, []string{"a.test", "b.test", "c.test", "d.test"}, policy.GetDestinations().GetAllowlist().GetHosts())
}

func TestBadFlagsNameTheirCauseAndNoValue(t *testing.T) {
	t.Setenv("TOK", "hunter2")
	t.Setenv("BOTH", "hunter2")
	t.Setenv("BOTH_FILE", "token")
	t.Setenv("EMPTY_FILE", fileOf(t, "\n"))
	t.Setenv("LONG_FILE", fileOf(t, strings.Repeat("hunter2", 8192)))
	t.Setenv("WIDE_FILE", fileOf(t, "h\x00u\x00"))
	t.Setenv("LINES_FILE", fileOf(t, "hunter2\nhunter2\n"))
	t.Setenv("GONE_FILE", filepath.Join(t.TempDir(), "gone"))
	for args, cause := range map[string]string{
		"--secret TOK":                            "takes NAME:HOST",
		"--secret TOK:,":                          "takes NAME:HOST",
		"--secret TOK=hunter2:a.test":             "takes NAME:HOST",
		"--secret UNSET:a.test":                   "set UNSET, or name a file in UNSET_FILE",
		"--secret BOTH:a.test":                    "both BOTH and BOTH_FILE",
		"--secret EMPTY:a.test":                   "is empty",
		"--secret LONG:a.test":                    "longer than 8192",
		"--secret WIDE:a.test":                    "UTF-16 with a byte order mark",
		"--secret LINES:a.test":                   "several lines",
		"--secret GONE:a.test":                    "no such file",
		"--secret TOK:a.test --secret TOK:b.test": "given twice",
		"--allow-egress --allow-host a.test":      "exclude each other",
	} {
		_, err := policyOf(t, strings.Fields(args)...)
		require.ErrorContains(t, err, cause, args)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
