//go:build linux

package egress

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

func TestBasicCredentialsGetTheValueOnlyAtTheBoundHost(t *testing.T) {
	begin(t)
	at(t, []site{bare, rootless, image}, func(t *testing.T, site site) {
		s, word := site.start(t, harness.Config{}).open(t, usual()), mark()
		placeholder := s.Descriptor().GetEgress().GetSecrets()[0].GetSentinel()
		s.sh(t, `for host in bound plain; do curl -fsS -u "bot:$TOK" https://$host.test/hello/`+word+`; done`)
		require.Contains(t, s.sh(t, `curl -sS -u "bot:$TOK" http://bound.test/hello/`+word), "secrets go over HTTPS only")
		require.Equal(t, []string{
			"bound.test/hello/" + word + " bot:" + world.secret,
			"plain.test/hello/" + word + " bot:" + placeholder,
		}, world.HeardOf(word))
	})
}

func TestTheValueShowsNowhere(t *testing.T) {
	begin(t)
	at(t, everywhere, func(t *testing.T, site site) {
		d, word := site.start(t, harness.Config{Env: []string{"A13N_ENVD_LOG_LEVEL=debug", "A13N_ENVD_AUDIT_LOG=-"}}), mark()
		s := d.open(t, usual())
		placeholder := s.Descriptor().GetEgress().GetSecrets()[0].GetSentinel()
		echoed := s.sh(t, `curl -fsSi -H "Authorization: Bearer $TOK" https://bound.test/echo/`+word+` | tee answer`)
		require.Equal(t, []string{"bound.test/echo/" + word + " Bearer " + world.secret}, world.HeardOf(word))
		require.Equal(t, 2, strings.Count(echoed, "Bearer "+placeholder), "in the header and the body")

		// Brackets keep a pattern from finding itself.
		search := func(text string) string {
			return s.sh(t, fmt.Sprintf(`grep -rlsaD skip '[%s]%s' /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/[0-9]*/mem \
				/proc/net/ /run /tmp /dev/shm /etc %s || true`, text[:1], text[1:], d.ownFiles()))
		}
		require.Regexp(t, `(?s)/environ.*/answer`, search(placeholder))
		require.Empty(t, search(world.secret))

		_, misplaced := s.EgressUpdate(s.ctx, &eipv1.EgressUpdateParams{ExpectedRevision: 1, SetSecrets: []*eipv1.EgressSecret{
			{Env: "TOK", Value: world.secret, InjectHosts: []string{"https://bot:" + world.secret + "@bound.test"}},
		}})
		require.Equal(t, eipv1.ErrorType_INVALID_PARAMS, wire.TypeOf(misplaced))
		described, err := s.EnvironmentDescribe(s.ctx, new(eipv1.EnvironmentDescribeParams))
		require.NoError(t, err)
		decisions, err := s.EgressDecisions(s.ctx, new(eipv1.EgressDecisionsParams))
		require.NoError(t, err)
		require.NoError(t, s.Close(s.ctx))
		harness.Until(t, "the decision is logged", func() bool { return strings.Contains(d.log.String(), "bound.test with TOK") })
		require.NotContains(t, fmt.Sprint(echoed, misplaced, s.Descriptor(), described, decisions, d.log), world.secret)
	})
}

// ownFiles lists the directories in which a daemon and its Sessions write.
func (d *daemon) ownFiles() string {
	if d.launch == nil {
		return "/var/lib/a13n-envd /var/log /workspace"
	}
	return d.launch.Cmd.Dir + " " + d.launch.Workspace
}

func TestAnUpdateCutsWhatLosesPermissionAndChangesTheNextCommand(t *testing.T) {
	begin(t)
	s, word := bare.start(t, harness.Config{}).open(t, usual()), mark()
	old := s.sh(t, "echo $TOK")
	held := s.background(t, "curl -fsSN https://plain.test/hold/"+word)
	_, err := s.EgressUpdate(s.ctx, &eipv1.EgressUpdateParams{
		ExpectedRevision: 1,
		Destinations:     allow(boundHost, deniedHost).Destinations,
		RemoveSecrets:    []string{"TOK"},
		SetSecrets:       []*eipv1.EgressSecret{{Env: "NEW", Value: "renewed", InjectHosts: []string{boundHost}}},
	})
	require.NoError(t, err)
	ended, err := held.Wait()
	require.NoError(t, err)
	require.NotZero(t, ended.GetStatus().GetExitCode())

	require.Equal(t, "unset\nhello", s.sh(t, "echo ${TOK-unset}; curl -fsS https://no.test/hello/"))
	require.Contains(t, s.sh(t, "curl -sS -u bot:"+old+" https://bound.test/hello/"), "a secret that was removed")
	s.sh(t, `curl -fsS -u "bot:$NEW" https://bound.test/hello/`+word)
	require.Len(t, world.HeardOf(word+" bot:renewed"), 1)
}

func TestExecTakesAPolicyFromItsFlagsAndListsWhatWasDenied(t *testing.T) {
	begin(t)
	token := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(token, []byte(world.secret+"\n"), 0o600))
	at(t, []site{bare, image}, func(t *testing.T, site site) {
		launch, word := harness.Prepare(t, harness.Config{Env: settings(enabled)}), mark()
		via := append([]string{"env", "-i"}, append(launch.Cmd.Env, launch.Cmd.Args...)...)
		if site.image {
			via = dockerRun(t, smallestFlags, settings(enabled)).Args
		}
		cmd := exec.CommandContext(harness.Context(t), harness.Binary(t, "a13n-sandbox"), "exec", "--via", strings.Join(via, " "),
			"--allow-host", plainHost, "--secret", "TOK:"+boundHost, "--", "sh", "-c",
			`echo $TOK; curl -s https://plain.test/hello/; curl -s -u "bot:$TOK" https://bound.test/hello/`+word+`; curl -s https://no.test/`)
		stderr := harness.NewLog(t)
		cmd.Env, cmd.Stderr = append(os.Environ(), "TOK_FILE="+token), stderr
		stdout, _ := cmd.Output()
		require.Equal(t, 6, cmd.ProcessState.ExitCode(), "curl's own, for a name that does not resolve")
		require.Regexp(t, `^a13n_[0-9a-f]{8}_TOK\nhello\nhello\n$`, string(stdout))
		require.Len(t, world.HeardOf(word+" bot:"+world.secret), 1)
		require.Regexp(t, `a13n-sandbox: denied no\.test: not in the allow-list\na13n-sandbox: to allow it: --allow-host no\.test\n$`, stderr.String())
	})
}
