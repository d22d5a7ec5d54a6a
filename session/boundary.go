package session

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"a13n-sandbox/identity"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/confine"
)

// A Boundary is what one Session can reach, within what the daemon was launched to allow.
type Boundary struct {
	Network eipv1.EgressMode_Enum
	// restricted is nil unless the Session sees only its grants and the system.
	restricted *eipv1.RestrictedSandbox
	// account is nil for the Device's own account, until withAccount has looked that up.
	account *identity.Account
}

// Restricted reports whether the Session sees only its grants and the system.
func (b Boundary) Restricted() bool { return b.restricted != nil }

// WithGrants returns b restricted to grants, each of which [Supervisor.Narrow] must have accepted.
func (b Boundary) WithGrants(grants []*eipv1.Grant) Boundary {
	b.restricted = &eipv1.RestrictedSandbox{Grants: grants}
	return b
}

// boundaries derives each Session's Boundary from the Device's options.
type boundaries struct{ options *Options }

// Boundary returns the Device's own Boundary, with the given network.
func (v boundaries) Boundary(network eipv1.EgressMode_Enum) Boundary {
	return Boundary{Network: network, restricted: v.options.Restricted}
}

// Narrow applies the sandbox that a Host asks for, which may be nil.
func (v boundaries) Narrow(b Boundary, asked *eipv1.Sandbox) (Boundary, error) {
	switch own := v.Describe(b).GetSandbox(); {
	case asked == nil || proto.Equal(asked, own):
		return b, nil
	case asked.GetRestricted() == nil || asked.GetRestricted().GetFullDiskRead():
		return b, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "a Session may narrow the Device's sandbox to grants, and never widen it")
	case v.options.Confinement.GetReadOnlyRoot():
		return b, wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "this daemon's confinement was fixed at its launch")
	}
	for _, grant := range asked.GetRestricted().GetGrants() {
		if err := checkGrant(grant.GetPath()); err != nil {
			return b, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "%v", err)
		}
		if v.options.withholds(grant.GetPath()) {
			return b, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "%q cannot be granted: the Device's confinement hides or replaces it", grant.GetPath())
		}
		if b.restricted != nil && !covers(b.restricted.GetGrants(), grant) {
			return b, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "the Device's own grants do not give that access to %q", grant.GetPath())
		}
	}
	b.restricted = asked.GetRestricted()
	return b, nil
}

// withholds reports whether the Device's confinement hides path, replaces it or makes it read-only.
// Mounting such a path at a Host's request would bypass the confinement.
func (o *Options) withholds(path string) bool {
	replaced := slices.Concat(o.Confinement.GetHidden(), o.Confinement.GetOverlays())
	for _, mount := range o.Confinement.GetMounts() {
		if mount.GetReadOnly() || mount.GetSource() != mount.GetDestination() {
			replaced = append(replaced, mount.GetDestination())
		}
	}
	if path == "/tmp" && o.confines(Boundary{restricted: o.Restricted}) {
		replaced = append(replaced, path)
	}
	return slices.ContainsFunc(replaced, func(directory string) bool {
		// Two of the Device's own grants lift this: a grant below directory, which shows the
		// machine's files again, and a grant of path itself, which keeps any overlay that path has.
		return subpath.Within(directory, path) && !slices.ContainsFunc(o.Restricted.GetGrants(), func(own *eipv1.Grant) bool {
			return own.GetPath() == path || own.GetPath() != directory && subpath.Within(directory, own.GetPath()) && subpath.Within(own.GetPath(), path)
		})
	})
}

// covers reports whether held allows all that wanted would show. What is
// read-only must stay so, even where it lies inside what is writable.
func covers(held []*eipv1.Grant, wanted *eipv1.Grant) bool {
	writes, found := wanted.GetAccess() == eipv1.GrantAccess_READ_WRITE, false
	for _, grant := range held {
		above, below := subpath.Within(grant.GetPath(), wanted.GetPath()), subpath.Within(wanted.GetPath(), grant.GetPath())
		if writes && (above || below) && grant.GetAccess() != eipv1.GrantAccess_READ_WRITE {
			return false
		}
		found = found || above
	}
	return found
}

func checkGrant(path string) error {
	for _, system := range confine.SystemDirectories {
		if subpath.Within(system, path) || subpath.Within(path, system) {
			return fmt.Errorf("%q cannot be granted: it overlaps %s", path, system)
		}
	}
	return nil
}

// Describe returns b in the form that Hosts are sent.
func (v boundaries) Describe(b Boundary) *eipv1.Boundary {
	as := v.options.Execution
	described := &eipv1.Boundary{
		Identity:             &eipv1.ExecutionIdentity{Uid: as.UID, Gid: as.GID},
		Sandbox:              &eipv1.Sandbox{Mode: &eipv1.Sandbox_Disabled{Disabled: new(eipv1.DisabledSandbox)}},
		Egress:               b.Network,
		PrivilegeGainBlocked: v.options.blocksPrivileges(b),
		Backend:              eipv1.Backend_NATIVE,
	}
	if b.account != nil {
		described.Identity = &eipv1.ExecutionIdentity{Uid: b.account.UID, Gid: b.account.GID}
	}
	if v.options.confines(b) {
		described.Backend = eipv1.Backend_LINUX_MANAGED
	}
	switch v.options.rootOf(b) {
	case confine.SystemRoot:
		described.Sandbox.Mode = &eipv1.Sandbox_Restricted{Restricted: b.restricted}
	case confine.ReadOnlyRoot:
		described.Sandbox.Mode = &eipv1.Sandbox_Restricted{Restricted: &eipv1.RestrictedSandbox{FullDiskRead: true}}
	}
	sum := sha256.Sum256(wire.AppendJSON(nil, wire.Newest, described))
	described.PolicyDigest = hex.EncodeToString(sum[:])
	return described
}

// SystemPaths returns what every restricted Session sees beside its grants.
func SystemPaths() []string { return confine.SystemPaths() }

// ConfinesAll reports whether every Session gets namespaces of its own, and so sees nothing Private.
func (o *Options) ConfinesAll() bool { return o.confines(Boundary{restricted: o.Restricted}) }

// confines reports whether a Session gets namespaces of its own.
// With egress enabled every Session does: the daemon then has capabilities that an unconfined command could gain through sudo.
func (o *Options) confines(b Boundary) bool {
	c := o.Confinement
	return b.Restricted() || o.Egress.Enabled() || c.GetReadOnlyRoot() || len(c.GetHidden())+len(c.GetMounts())+len(c.GetOverlays())+len(c.GetMasks()) > 0
}

func (o *Options) rootOf(b Boundary) confine.Root {
	switch {
	case b.Restricted():
		return confine.SystemRoot
	case o.Confinement.GetReadOnlyRoot():
		return confine.ReadOnlyRoot
	default:
		return confine.WritableRoot
	}
}

func (o *Options) blocksPrivileges(b Boundary) bool {
	return !o.Execution.AllowSudo || o.rootOf(b) != confine.WritableRoot
}

// resolveSources resolves the links in every path that will be mounted, once. From
// then on a link in one is refused, since a Session may have planted it.
func (o *Options) resolveSources() error {
	o.Restricted, o.Confinement = proto.CloneOf(o.Restricted), proto.CloneOf(o.Confinement)
	var sources []*string
	for _, grant := range o.Restricted.GetGrants() {
		sources = append(sources, &grant.Path)
	}
	for _, mount := range o.Confinement.GetMounts() {
		sources = append(sources, &mount.Source)
	}
	for i, path := range o.Confinement.GetOverlays() {
		if !slices.ContainsFunc(o.Confinement.GetMounts(), func(m *eipv1.BindMount) bool { return m.GetDestination() == path }) {
			sources = append(sources, &o.Confinement.Overlays[i])
		}
	}
	for _, path := range o.Confinement.GetHidden() {
		// A Session's view may lack the link and still have its target, so the target is hidden too.
		if resolved, err := filepath.EvalSymlinks(path); err == nil && !slices.Contains(o.Confinement.GetHidden(), resolved) {
			o.Confinement.Hidden = append(o.Confinement.Hidden, resolved)
		}
	}
	for _, source := range sources {
		resolved, err := filepath.EvalSymlinks(*source)
		if err != nil {
			return fmt.Errorf("cannot mount %q: %w", *source, err)
		}
		*source = resolved
	}
	for _, mount := range o.Confinement.GetMounts() {
		info, err := os.Stat(mount.GetSource())
		if err == nil && info.Mode()&(os.ModeSocket|os.ModeNamedPipe) != 0 && mount.GetReadOnly() && o.Confinement.GetIsolateSockets() {
			return fmt.Errorf("cannot mount %q: %w", mount.GetSource(), confine.ErrSocket)
		}
	}
	if o.Restricted == nil {
		return nil
	}
	return settleGrants(o.Restricted)
}

func settleGrants(restricted *eipv1.RestrictedSandbox) error {
	slices.SortFunc(restricted.Grants, func(a, b *eipv1.Grant) int { return cmp.Compare(a.GetPath(), b.GetPath()) })
	restricted.Grants = slices.CompactFunc(restricted.Grants, func(a, b *eipv1.Grant) bool { return proto.Equal(a, b) })
	for i, grant := range restricted.GetGrants() {
		if err := checkGrant(grant.GetPath()); err != nil {
			return err
		}
		if info, err := os.Stat(grant.GetPath()); err != nil || !info.IsDir() {
			return fmt.Errorf("%q cannot be granted: it is no directory", grant.GetPath())
		}
		if i > 0 && restricted.Grants[i-1].GetPath() == grant.GetPath() {
			return fmt.Errorf("%q is granted both read_only and read_write", grant.GetPath())
		}
	}
	return nil
}
