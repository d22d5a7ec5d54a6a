//go:build linux

package egress

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

// downloadsFrom names paths, so that each tool's own spellings have to pass.
func downloadsFrom(host string) *eipv1.EgressRules {
	rules := &eipv1.EgressRules{Requests: []*eipv1.RequestRule{{Methods: []string{"POST"}, Host: host, Path: "/git/*/git-upload-pack"}}}
	for _, path := range []string{"/hello/", "/git/**", "/pip/**", "/go/**", "/cargo/**", "/apt/*", "/npm/*", "/npm/@scope/*"} {
		rules.Requests = append(rules.Requests, &eipv1.RequestRule{Methods: []string{"GET", "HEAD"}, Host: host, Path: path})
	}
	return rules
}

func TestDecisionsAreCountedAndFollowed(t *testing.T) {
	begin(t)
	policy := allow()
	policy.ExtraRules = downloadsFrom(ruledHost)
	s := bare.start(t, harness.Config{}).open(t, policy)
	s.sh(t, "curl -fsS https://ruled.test/pip/greeting/ https://ruled.test/pip/")
	all, err := s.EgressDecisions(s.ctx, new(eipv1.EgressDecisionsParams))
	require.NoError(t, err)
	last := all.GetDecisions()[len(all.GetDecisions())-1]
	require.Equal(t, "GET,HEAD ruled.test/pip/**", last.GetRule())
	require.EqualValues(t, 2, last.GetCount())

	next := &eipv1.EgressDecisionsParams{AfterSequence: last.GetSequence(), WaitMs: 1}
	none, err := s.EgressDecisions(s.ctx, next)
	require.NoError(t, err)
	require.Empty(t, none.GetDecisions())
	_, err = s.Start(s.ctx, s.command("curl -X PUT https://ruled.test/npm/greeting?token=hunter2"), client.Streams{})
	require.NoError(t, err)
	next.DeniedOnly, next.WaitMs = true, uint64(harness.Patience.Milliseconds())
	denied, err := s.EgressDecisions(s.ctx, next)
	require.NoError(t, err)
	require.Len(t, denied.GetDecisions(), 1)
	require.Equal(t, "PUT /npm/greeting", denied.GetDecisions()[0].GetRequest())
}

func TestCurlWaitsForAnApproverAndNothingLeavesMeanwhile(t *testing.T) {
	begin(t)
	d, policy := bare.start(t, harness.Config{}), allow()
	policy.ExtraRules = &eipv1.EgressRules{AskMs: uint64(harness.Patience.Milliseconds())}
	s := d.open(t, policy)
	for _, yes := range []bool{true, false} {
		host, printed := mark()+".test", harness.NewLog(t)
		curl, err := s.Start(s.ctx, s.command("curl -fsS https://"+host+"/hello/"), client.Streams{Stdout: printed})
		require.NoError(t, err)
		waiting := new(eipv1.ApprovalListResult)
		for len(waiting.GetQuestions()) == 0 {
			waiting, err = d.ApprovalList(s.ctx, &eipv1.ApprovalListParams{SeenRevision: waiting.GetRevision(), WaitMs: 1000})
			require.NoError(t, err)
		}
		require.Equal(t, host, waiting.GetQuestions()[0].GetHost().GetHost())
		require.Empty(t, world.HeardOf(host))
		_, err = d.ApprovalAnswer(s.ctx, &eipv1.ApprovalAnswerParams{Id: waiting.GetQuestions()[0].GetId(), Approved: yes})
		require.NoError(t, err)
		ended, err := curl.Wait()
		require.NoError(t, err)
		require.Equal(t, yes, ended.GetStatus().GetExitCode() == 0)
		require.Equal(t, yes, len(world.HeardOf(host)) > 0)

		asked, err := s.EgressAsk(s.ctx, &eipv1.EgressAskParams{Question: &eipv1.HostQuestion{Host: host}, WaitMs: 1})
		require.NoError(t, err)
		require.Equal(t, yes, asked.GetApproved(), "the answer is remembered")
	}
	require.Contains(t, s.denials(t), "refused by an approver")

	policy.ExtraRules.AskMs = 1
	s = d.open(t, policy)
	require.Contains(t, s.sh(t, "curl -sS http://no.test/"), "not approved in time")
}

func TestAStandInLooksPublic(t *testing.T) {
	begin(t)
	s := bare.start(t, withPython(t)).open(t, usual())
	require.Equal(t, "True", s.sh(t, `python3 -c "import ipaddress, socket; print(ipaddress.ip_address(socket.gethostbyname('plain.test')).is_global)"`))
}

func TestGoAndCargoDownloadUnderRequestRules(t *testing.T) {
	begin(t, "go", "cargo")
	goRoot, err := output("go", "env", "GOROOT")
	require.NoError(t, err)
	rustRoot, err := output("rustc", "--print", "sysroot")
	require.NoError(t, err)
	policy := allow()
	policy.ExtraRules = downloadsFrom(ruledHost)
	s := bare.start(t, harness.Config{
		JSON: fmt.Sprintf(`{"confinement": {"mounts": [{"source": %q, "destination": "/tmp/go", "read_only": true},
			{"source": %q, "destination": "/tmp/rust", "read_only": true}]}}`, goRoot, rustRoot),
		Env: []string{"PATH=/tmp/go/bin:/tmp/rust/bin:/usr/bin:/bin"},
	}).open(t, policy)
	require.Equal(t, "hello\nhello", s.sh(t, `cd "$(mktemp -d)"; export HOME=$PWD
		GOPROXY=https://ruled.test/go GOSUMDB=off go mod download example.test/Greeting@v1.0.0; cat go/pkg/mod/example.test/*/greeting
		cargo new -q --vcs none app; cd app; echo 'greeting = { version = "1", registry = "mock" }' >>Cargo.toml
		CARGO_REGISTRIES_MOCK_INDEX=sparse+https://ruled.test/cargo/ cargo fetch -q; grep -oh hello ~/.cargo/registry/src/*/*/Cargo.toml`))
	require.Empty(t, s.denials(t))
}
