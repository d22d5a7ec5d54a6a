package daemon

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"a13n-sandbox/daemon/audit"
	"a13n-sandbox/daemon/permission"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

func TestUnderPathRulesASessionIsItsOpenersAlone(t *testing.T) {
	opener, other := audit.User("grpc", 1000), audit.User("grpc", 1001)
	held := &tenancy{terms: terms{name: "work", opener: opener}}
	d := &Device{sessions: map[string]*tenancy{"id": held}}
	d.options.Permissions.List = []permission.Rule{{Verdict: permission.Allow, Grant: &eipv1.Grant{Path: "/srv"}}}
	stat, asUser := new(eipv1.FileStatParams), &eipv1.SessionAsUserParams{Name: "work"}

	for principal, want := range map[audit.Principal]permission.Verdict{opener: permission.Allow, other: permission.Deny} {
		connection := &Connection{device: d}
		inSession := &Call{connection: connection, principal: principal, method: wire.MethodOf(stat), params: stat, tenancy: held}
		byName := &Call{connection: connection, principal: principal, method: wire.MethodOf(asUser), params: asUser}
		assert.Equal(t, want, inSession.decide().Verdict, principal)
		assert.Equal(t, want, byName.decide().Verdict, principal)
		refusal := byName.checkApprover(&eipv1.Question{SessionId: "id", Host: &eipv1.HostQuestion{Host: "example.test"}})
		assert.Equal(t, want == permission.Deny, refusal != nil, principal)
	}
}
