package permission

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

func allowedBy(rules Rules) (names []string) {
	for _, method := range wire.Methods() {
		if rules.Refusal(method) == "" {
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
	}
	assert.Len(t, allowedBy(Rules{}), len(wire.Methods()))
	assert.ElementsMatch(t, essential, allowedBy(Rules{Mode: None}))
	assert.ElementsMatch(t, essential, allowedBy(Rules{Deny: []string{"*"}}))
	assert.ElementsMatch(t, append(essential, reading...), allowedBy(Rules{Mode: ReadOnly}))
}

func TestARefusalNamesItsRule(t *testing.T) {
	rules := Rules{Mode: ReadOnly, Allow: []string{"file.*"}, Deny: []string{"file.re*"}}
	for name, want := range map[string]string{
		"file.mkdir": "", "port.wait": "", "file.remove": "deny file.re*", "file.read_text": "deny file.re*", "shell.exec": "mode read-only",
	} {
		method, err := wire.LookupMethod(wire.Newest, name)
		require.NoError(t, err)
		assert.Equal(t, want, rules.Refusal(method), name)
	}
}

func TestAMethodThatSaysNothingIsNotReadOnly(t *testing.T) {
	later := &wire.Method{MethodRules: &eipv1.MethodRules{Name: "file.peek"}}
	assert.Equal(t, "mode read-only", (&Rules{Mode: ReadOnly}).Refusal(later))
}

func TestARuleOnFollowingHoldsForDraining(t *testing.T) {
	drain := wire.MethodOf((*eipv1.OutputDrainParams)(nil))
	assert.Empty(t, (&Rules{Mode: None, Allow: []string{"output.follow"}}).Refusal(drain))
	assert.Equal(t, "deny output.follow", (&Rules{Deny: []string{"output.follow"}}).Refusal(drain))
}
