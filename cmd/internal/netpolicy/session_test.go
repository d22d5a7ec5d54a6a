package netpolicy

import (
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func TestDenialsAreListedOnceAndEscaped(t *testing.T) {
	require.Equal(t, `a13n-sandbox: denied [fd00::1]:53: no
a13n-sandbox: denied \x1b[2J\u202e.test: not "a"\n
`, describe([]*eipv1.EgressDecision{
		{Protocol: eipv1.EgressProtocol_TCP, Host: "fd00::1", Port: 53, Rule: "no"},
		{Protocol: eipv1.EgressProtocol_UDP, Host: "fd00::1", Port: 53, Rule: "no"},
		{Protocol: eipv1.EgressProtocol_DNS, Host: "\x1b[2J\u202e.test", Rule: "not \"a\"\n"},
	}, "box"))
}
