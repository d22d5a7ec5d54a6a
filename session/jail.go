package session

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"a13n-sandbox/egress"
	"a13n-sandbox/egress/netns"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/session/internal/cgroup"
	"a13n-sandbox/session/internal/confine"
	"a13n-sandbox/session/internal/link/linkpb"
)

const (
	resolverFile = "/etc/resolv.conf"
	hostsFile    = "/etc/hosts"
)

// A jailer plans the confinement of Sessions. What it needs from disk it reads
// once, at start, before root in any Session could have changed it.
type jailer struct {
	options    *Options
	private    *confine.PrivateFiles
	executable string
	// resolver is the machine's own configuration, which may be a link into a directory that views replace.
	resolver []byte
}

func newJailer(options *Options) (*jailer, error) {
	private, err := confine.HoldPrivate(append(slices.Clone(options.Private), options.SpoolDirectory))
	if err != nil {
		return nil, err
	}
	j := &jailer{options: options, private: private}
	j.executable, _ = os.Executable()
	j.resolver, _ = os.ReadFile(resolverFile)
	if masks := options.Confinement.GetMasks(); len(masks) > 0 {
		// An unenforceable mask fails start-up, rather than every session.open.
		view := j.view(Boundary{restricted: options.Restricted}, "/", nil)
		if err := confine.AssignMasks(confine.Plan(view), masks); err != nil {
			return nil, err
		}
	}
	return j, nil
}

// checkFacilities fails at start-up if the daemon lacks what it needs to confine Sessions.
func (o *Options) checkFacilities() error {
	if !o.ConfinesAll() {
		return nil
	}
	network := linkpb.Network_NETWORK_INHERITED
	if o.Egress.Enabled() {
		network = linkpb.Network_NETWORK_LOOPBACK
	}
	if err := confine.Check(network); err != nil {
		return fmt.Errorf("cannot confine Sessions: %w", err)
	}
	return nil
}

// jailFor returns nil for a Session that is not confined. trustFiles is nil unless the Session is controlled.
func (j *jailer) jailFor(b Boundary, workingDirectory string, trustFiles map[string][]byte) (*linkpb.Jail, error) {
	if !j.options.confines(b) {
		return nil, nil
	}
	view := j.view(b, workingDirectory, trustFiles)
	if view.Root == confine.SystemRoot {
		shown, private, err := confine.PublicSettings("/etc")
		if err != nil {
			return nil, err
		}
		view.Settings, view.Hidden = shown, slices.Concat(view.Hidden, private)
	}
	jail := &linkpb.Jail{Network: networkOf(b.Network), Mounts: confine.Plan(view), SingleId: j.options.SingleID}
	jail.ReportsRenames = j.options.OverlayRoot
	if err := confine.AssignMasks(jail.GetMounts(), j.options.Confinement.GetMasks()); err != nil {
		return nil, err
	}
	switch {
	case os.Geteuid() != 0:
		jail.Rootless = &linkpb.Account{Uid: j.options.Execution.UID, Gid: j.options.Execution.GID}
		for _, mount := range jail.GetMounts() {
			if mount.GetKind() == linkpb.Mount_OVERLAY {
				mount.Regrouped = confine.FindOtherGroups(mount.GetSource(), jail.GetRootless())
			}
		}
	case j.options.rootOf(b) == confine.WritableRoot:
		jail.Capabilities = confine.SudoCapabilities
	}
	var err error
	jail.Private, err = j.private.Locate()
	return jail, errors.Join(err, confine.Check(jail.GetNetwork()))
}

func networkOf(mode eipv1.EgressMode_Enum) linkpb.Network {
	switch mode {
	case eipv1.EgressMode_INHERIT:
		return linkpb.Network_NETWORK_INHERITED
	case eipv1.EgressMode_CONTROLLED:
		return linkpb.Network_NETWORK_GATEWAY
	default:
		return linkpb.Network_NETWORK_LOOPBACK
	}
}

func (j *jailer) view(b Boundary, workingDirectory string, trustFiles map[string][]byte) confine.View {
	o := j.options
	view := confine.View{
		Root:           o.rootOf(b),
		Hidden:         o.Confinement.GetHidden(),
		Overlays:       o.Confinement.GetOverlays(),
		Files:          map[string][]byte{},
		Executable:     j.executable,
		Cgroups:        cgroup.Discover().Limiting(o.cgroupLimits()),
		IsolateSockets: o.Confinement.GetIsolateSockets(),
	}
	if view.Root == confine.WritableRoot && workingDirectory != "/tmp" && subpath.Within("/tmp", workingDirectory) && !o.withholds(workingDirectory) {
		// The view's own /tmp would hide the working directory.
		view.Binds = append(view.Binds, confine.Bind{Source: workingDirectory, Target: workingDirectory, Requested: true, Optional: true})
	}
	if !b.Restricted() {
		view.Services = o.History.hookFiles()
	}
	for _, grant := range b.restricted.GetGrants() {
		launched := slices.ContainsFunc(o.Restricted.GetGrants(), func(own *eipv1.Grant) bool { return own.GetPath() == grant.GetPath() })
		view.Binds = append(view.Binds, confine.BindOf(grant, !launched))
	}
	for _, mount := range o.Confinement.GetMounts() {
		view.Binds = append(view.Binds, confine.Bind{Source: mount.GetSource(), Target: mount.GetDestination(), ReadOnly: mount.GetReadOnly()})
	}

	switch {
	case b.Network == eipv1.EgressMode_CONTROLLED:
		view.Files[resolverFile] = []byte(netns.ResolvConf)
		maps.Copy(view.Files, trustFiles)
		if place := sudoersPlace(); place != "" && trustFiles != nil && view.Root == confine.WritableRoot && os.Geteuid() == 0 {
			view.Files[place] = []byte(egress.Sudoers)
			view.FileModes = map[string]uint32{place: 0o440} // visudo -c accepts no other mode
		}
		// Replace the machine's hosts file: a name in it would be dialled by its address, which no policy lists.
		hostname, _ := os.Hostname()
		view.Files[hostsFile] = fmt.Appendf(nil, "127.0.0.1 localhost %s\n::1 localhost\n", hostname)
	case b.Network == eipv1.EgressMode_INHERIT && j.resolver != nil:
		view.Files[resolverFile] = j.resolver
	}
	return view
}
