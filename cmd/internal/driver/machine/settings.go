package machine

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// settings returns what a13n-envd is started with.
func (s *view) settings(stagedPayload string, masks []*eipv1.Mask) (envd.Settings, error) {
	confinement := &eipv1.Confinement{
		ReadOnlyRoot: !s.Narrow, Hidden: s.neededHidden(), Overlays: slices.Clone(s.overlays), Mounts: slices.Concat(s.mounts, s.shims), IsolateSockets: true, Masks: masks,
		Limits: &eipv1.SessionLimits{
			MemoryBytes: s.spec.MemoryBytes, CpuMillicores: s.spec.Millicores, ProcessCount: s.spec.PIDs, OutputBytes: s.OutputBytes,
		},
	}
	for _, shims := range s.shims {
		confinement.Overlays = append(confinement.Overlays, shims.GetDestination())
	}
	if s.Timeout > 0 {
		confinement.Limits.WallTimeMs = uint64(max(s.Timeout.Milliseconds(), 1))
	}
	if s.files != nil {
		confinement.Mounts = append(confinement.Mounts, &eipv1.BindMount{Source: stagedPayload, Destination: payloadDirectory, ReadOnly: true})
	}
	paths := slices.Concat(confinement.GetHidden(), s.overlays, s.maskedPaths(), []string{s.directory})
	for _, mount := range confinement.GetMounts() {
		paths = append(paths, mount.GetSource(), mount.GetDestination())
	}
	if i := slices.IndexFunc(paths, func(path string) bool { return !utf8.ValidString(path) }); i >= 0 {
		return envd.Settings{}, fmt.Errorf("%q is not UTF-8, and so cannot be named to the daemon", paths[i])
	}
	settings := envd.Settings{
		DeviceID: "do", Account: &envd.Account{UID: uint32(s.account.UID), GID: uint32(s.account.GID)}, Directory: s.directory,
		Egress: envd.EgressDeny, Confinement: confinement, Restricted: s.Narrow,
		LongestCommand: s.Timeout, Bounds: s.bounds, AuditLog: s.Audit, LogLevel: "error",
	}
	if s.spec.Network != sandbox.NetworkNone {
		settings.Egress, settings.PrivateRanges = envd.EgressControlled, s.spec.PrivateRanges
		settings.PrivateHosts = len(s.spec.PrivateHosts) > 0
	}
	return settings, nil
}

// daemonEnvironment returns the daemon's variables that are no settings. No value of a secret is in it, and of the command's own only PATH.
func (s *view) daemonEnvironment() []string {
	env := append(envd.Environment(), "PATH="+s.searchPath)
	if s.spec.Network != sandbox.NetworkNone {
		// Commands inherit none of these.
		env = slices.Concat(env, envd.GatewayEnvironment(), envd.Environment("A13N_ENVD_EGRESS_INTERCEPT_ALL"))
	}
	return env
}
