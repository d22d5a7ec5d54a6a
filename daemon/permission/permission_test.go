package permission

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

func on(verdict Verdict, methods ...string) Rule { return Rule{Verdict: verdict, Methods: methods} }

func allowedBy(rules Rules) (names []string) {
	for _, method := range wire.Methods() {
		if rules.Decide(method, "").Verdict == Allow {
			names = append(names, method.GetName())
		}
	}
	return names
}

// A method joins these lists only by someone's decision, here and in the schema.
func TestWhatEachModeAllows(t *testing.T) {
	essential := []string{
		"initialize", "device.describe", "session.open", "session.attach", "session.detach", "session.keepalive", "session.close",
		"environment.readiness", "environment.describe", "operation.cancel", "receipt.get",
		"file.close_reader", "file.abort_writer", "process.kill", "process.release", "output.release", "stream.close",
	}
	reading := []string{
		"directory.list", "device.metrics", "session.find", "file.stat", "file.read_text", "file.list", "file.find", "file.search", "file.tree",
		"file.discover_documents", "file.open_reader", "archive.read", "overlay.export", "watch.open",
		"process.inspect", "process.wait", "process.list", "output.read", "output.follow", "output.drain", "port.inspect", "port.wait", "egress.decisions",
		"file.describe", "process.usage", "history.list", "history.changes", "history.read", "approval.list",
	}
	assert.Len(t, allowedBy(Rules{}), len(wire.Methods()))
	assert.ElementsMatch(t, essential, allowedBy(Rules{Mode: None}))
	assert.ElementsMatch(t, essential, allowedBy(Rules{List: []Rule{on(Deny, "*")}}))
	assert.ElementsMatch(t, append(essential, reading...), allowedBy(Rules{Mode: ReadOnly}))
}

func TestARefusalNamesItsRule(t *testing.T) {
	rules := Rules{Mode: ReadOnly, List: []Rule{on(Allow, "file.*"), on(Ask, "file.m*", "file.remove", "approval.*"), on(Deny, "file.re*")}}
	for name, want := range map[string]string{
		"file.copy": "", "file.mkdir": "ask file.m*", "approval.answer": "mode read-only",
		"port.wait": "", "file.remove": "deny file.re*", "file.read_text": "deny file.re*", "shell.exec": "mode read-only",
	} {
		method, err := wire.LookupMethod(wire.Newest, name)
		require.NoError(t, err)
		assert.Equal(t, want, rules.Decide(method, "").Rule, name)
	}
}

func TestAMethodThatSaysNothingIsNotReadOnly(t *testing.T) {
	later := &wire.Method{MethodRules: &eipv1.MethodRules{Name: "file.peek"}}
	assert.Equal(t, "mode read-only", (&Rules{Mode: ReadOnly}).Decide(later, "").Rule)
}

func TestARuleOnFollowingHoldsForDraining(t *testing.T) {
	drain := wire.MethodOf((*eipv1.OutputDrainParams)(nil))
	assert.Empty(t, (&Rules{Mode: None, List: []Rule{on(Allow, "output.follow")}}).Decide(drain, "").Rule)
	assert.Equal(t, "deny output.follow", (&Rules{List: []Rule{on(Deny, "output.follow")}}).Decide(drain, "").Rule)
}

func TestARuleBindsOnlyItsPrincipal(t *testing.T) {
	read := func(path string) *eipv1.Grant { return &eipv1.Grant{Path: path, Access: eipv1.GrantAccess_READ_ONLY} }
	report := &eipv1.Grant{Path: "/srv/report", Access: eipv1.GrantAccess_READ_WRITE}
	rules := Rules{List: []Rule{
		{Verdict: Deny, Methods: []string{"shell.*"}, Principal: "connect:*"},
		{Verdict: Allow, Grant: report, Principal: "http:token=5c1e09b7"},
		{Verdict: Allow, Grant: read("/srv/report"), Principal: "http:*"},
		{Verdict: Allow, Grant: read("/srv"), Principal: "http:*"},
	}}
	exec := wire.MethodOf((*eipv1.ShellExecParams)(nil))
	assert.Equal(t, Decision{Deny, "deny shell.* for connect:*"}, rules.Decide(exec, "connect:host=team/one"))
	assert.Equal(t, Allow, rules.Decide(exec, "stdio:uid=0").Verdict)

	assert.Equal(t, []*eipv1.Grant{read("/srv"), report}, rules.Grants("http:token=5c1e09b7"))
	assert.Equal(t, []*eipv1.Grant{read("/srv"), read("/srv/report")}, rules.Grants("http:token=00000000"))
	assert.Empty(t, rules.Grants("stdio:uid=0"))
}
