//go:build linux

package native

import (
	"cmp"
	"context"
	"fmt"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userns"
)

// Abilities implements sandbox.Driver.
func (d *Driver) Abilities(ctx context.Context, spec sandbox.Spec) (sandbox.Abilities, error) {
	m, err := userns.Find()
	givesGateway := false
	if err = cmp.Or(d.noData, err); err == nil {
		isClosed := spec.Network == sandbox.NetworkNone
		if givesGateway = isClosed && spec.Once == nil && d.probe(ctx, m, true) == nil; !givesGateway {
			err = d.probe(ctx, m, !isClosed)
		}
	}
	if ctx.Err() != nil {
		return sandbox.Abilities{}, context.Cause(ctx)
	} else if err != nil {
		return sandbox.Abilities{}, &sandbox.UnavailableError{Cause: err}
	}
	if err := checkHome(spec); err != nil {
		return sandbox.Abilities{}, err
	}
	var surveyed *root
	if spec.Image == sandbox.HostImage {
		surveyed = new(root)
		if surveyed.Host, err = surveyHost(d.data); err != nil {
			return sandbox.Abilities{}, err
		}
	}
	can := limitAbilities()
	can.WhyOnlyRoot, can.GivesGateway = m.WhySingle, givesGateway
	can.Facts = facts(spec, m, surveyed)
	return can, nil
}

// facts tell of the root, the account and the other users. settled is nil until the image has been read.
func facts(spec sandbox.Spec, m userns.Mapping, settled *root) []sandbox.Fact {
	if settled != nil && settled.Host != nil {
		return settled.Host.facts()
	}
	origin, account := fmt.Sprintf("the image %q", spec.Image), "the image's USER, or else root"
	if spec.Image == "" {
		origin, account = fmt.Sprintf("the preset %q", spec.Preset), "sandbox, with sudo"
	}
	const owner = "1000:1000, which is you, so that it can use the home mount"
	switch {
	case m.Kind == userns.Single || settled != nil && settled.Account.UID == 0:
		account = "root"
	case spec.Image == "": // its account is the user in a Range, and so can use the home mount
	case settled != nil && settled.IsForHome:
		account = owner
	case settled != nil:
		account = fmt.Sprintf("%d:%d", settled.Account.UID, settled.Account.GID)
	case m.Kind == userns.Range && spec.Home == sandbox.HomeReadWrite:
		account = owner
	case m.Kind == userns.Range && spec.Home == sandbox.HomeReadOnly:
		account = "root if the image's USER is, and else " + owner
	}
	users := "real, and its root is not this machine's"
	if m.Kind == userns.Single {
		users = "one UID, so root is the only one: " + cmp.Or(m.WhySingle, "it was made without the uidmap package or a range of IDs")
	}
	return []sandbox.Fact{{Subject: "root", Text: origin}, {Subject: "account", Text: account}, {Subject: "users", Text: users}}
}
