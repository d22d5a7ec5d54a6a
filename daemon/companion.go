package daemon

import (
	"context"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session"
)

// asUser serves session.as_user: it finds or opens a companion of the named Session.
func (call *Call) asUser(ctx context.Context, params *eipv1.SessionAsUserParams) (*eipv1.SessionAsUserResult, error) {
	d := call.connection.device
	primary, err := d.lookUp(params.GetName(), "")
	if err != nil {
		return nil, err
	}
	agreed := primary.terms
	agreed.name, agreed.primary, agreed.version = "", primary, call.dialect.Version
	if agreed.boundary, err = d.supervisor.WithUser(primary.boundary, params.GetUser()); err != nil {
		return nil, err
	}

	primary.accompanying.Lock()
	defer primary.accompanying.Unlock()
	t := d.withAccount(primary, agreed.boundary)
	if t == nil {
		if t, err = call.open(ctx, agreed, session.Spec{Primary: primary.Session}); err != nil {
			return nil, err
		}
	}
	return &eipv1.SessionAsUserResult{Session: d.describeSession(t, call.dialect)}, nil
}

// withAccount returns primary or the companion of it that has the account of b, or nil.
func (d *Device) withAccount(primary *tenancy, b session.Boundary) *tenancy {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, t := range d.sessions {
		if (t == primary || t.primary == primary) && t.HasAccountOf(b) {
			return t
		}
	}
	return nil
}
