package audit

import (
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session"
)

// A View is the containment in force for a call.
type View struct {
	Boundary    *eipv1.Boundary
	Confinement *eipv1.Confinement
	// Private are the daemon's own paths.
	Private []string
}

// Profile names the View, as sandbox/network.
func (v *View) Profile() string {
	sandbox := "none"
	switch restricted := v.Boundary.GetSandbox().GetRestricted(); {
	case restricted.GetFullDiskRead():
		sandbox = "read-only"
	case restricted != nil:
		sandbox = "restricted"
	case v.confines():
		sandbox = "managed"
	}
	if proto.Size(v.Confinement.GetLimits()) > 0 {
		sandbox += "+limits"
	}
	return sandbox + "/" + word(v.Boundary.GetEgress())
}

func (v *View) confines() bool { return v.Boundary.GetBackend() == eipv1.Backend_LINUX_MANAGED }

// obstacle names the part of the View that made a file call fail, or returns "" if that is not certain.
// It compares names only, since the daemon opens no path that a request gives.
func (v *View) obstacle(paths []string, failure *eipv1.Error) string {
	kind := failure.GetData().GetErrorType()
	if !v.confines() || kind != eipv1.ErrorType_DENIED && kind != eipv1.ErrorType_NOT_FOUND_OR_DENIED {
		return ""
	}
	switch {
	case slices.ContainsFunc(paths, v.hides):
		return "hidden path"
	case failure.GetData().GetSafeDetail() == wire.DetailReadOnly && slices.ContainsFunc(paths, v.protects):
		return "read-only path"
	default:
		return ""
	}
}

func (v *View) hides(path string) bool {
	inside := func(directory string) bool { return subpath.Within(directory, path) }
	overlaps := func(directory string) bool { return subpath.Within(directory, path) || subpath.Within(path, directory) }
	restricted := v.Boundary.GetSandbox().GetRestricted()
	shown := slices.Clone(v.Confinement.GetOverlays())
	for _, mount := range v.Confinement.GetMounts() {
		shown = append(shown, mount.GetDestination())
	}
	for _, grant := range restricted.GetGrants() {
		shown = append(shown, grant.GetPath())
	}
	hiddenBy := func(hidden string) bool {
		return path != hidden && inside(hidden) &&
			!slices.ContainsFunc(shown, func(directory string) bool { return subpath.Within(hidden, directory) && overlaps(directory) })
	}
	if slices.ContainsFunc(v.Private, inside) || slices.ContainsFunc(v.Confinement.GetHidden(), hiddenBy) {
		return true
	}
	if restricted == nil || restricted.GetFullDiskRead() || slices.ContainsFunc(shown, overlaps) {
		return false
	}
	// A directory that exists only as a parent of a grant hides its other entries, even if it lies in the Session's own /tmp.
	leadsToGrant := slices.ContainsFunc(shown, func(directory string) bool { return subpath.Within(filepath.Dir(path), directory) })
	return leadsToGrant && filepath.Dir(path) != "/" && filepath.Dir(path) != "/tmp" || !slices.ContainsFunc(session.SystemPaths(), overlaps)
}

func (v *View) protects(path string) bool {
	return v.Boundary.GetSandbox().GetRestricted() != nil || slices.ContainsFunc(v.Confinement.GetMounts(), func(mount *eipv1.BindMount) bool {
		return mount.GetReadOnly() && subpath.Within(mount.GetDestination(), path)
	})
}
