package do

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/plan"
	"a13n-sandbox/cmd/internal/quantity"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Describe adds to p what the daemon says it would do.
func (s *Sandbox) Describe(ctx context.Context, p *plan.Plan) error {
	// The copy is not made, so the directory that would hold it stands in. The masks may not fit in a variable.
	settings, err := s.daemonSettings(s.wish.temporary, nil)
	if err != nil {
		return err
	}
	env := append(s.daemonEnvironment(), settingsVariable+"="+string(settings))
	session := new(eipv1.SessionPlan)
	if err := envd.Ask(ctx, "plan", env, session); err != nil {
		return err
	}
	identity := session.GetBoundary().GetIdentity()
	p.Add("payload", s.describePayload())
	p.Add("directory", plan.Quote(s.directory))
	p.Add("user", fmt.Sprintf("%d:%d", identity.GetUid(), identity.GetGid()))
	p.Add("network", s.describeNetwork())
	p.Add("limits", describeLimits(session.GetLimits()))
	p.Add("variables", plan.Quote(s.variableNames(session)...))
	p.Add("import", plan.QuoteIfSet(s.importTar))
	p.Add("export", plan.QuoteIfSet(s.exportTar))
	p.Add("audit", plan.QuoteIfSet(s.audit))
	p.Add("tools", plan.Quote(s.tools...))
	p.Add("masked", plan.Quote(s.maskedPaths()...))
	for _, note := range s.notes {
		p.Add("note", exit.Printable(note))
	}
	for _, m := range session.GetMounts() {
		p.Mounts = append(p.Mounts, plan.Row{Name: plan.Quote(m.GetTarget()), Value: s.describeMount(m)})
	}
	return nil
}

func (s *Sandbox) maskedPaths() (paths []string) {
	for _, mask := range s.masks {
		paths = append(paths, mask.GetPath())
	}
	return paths
}

func (s *Sandbox) describePayload() string {
	if s.files == nil {
		return "none"
	}
	entries, bytes := s.files.Size()
	return fmt.Sprintf("a copy of %s (entries: %d, size: %s)", plan.Quote(s.Payloads...), entries, quantity.FormatSize(uint64(bytes)))
}

func (s *Sandbox) describeNetwork() string {
	switch destinations := s.Policy.GetDestinations(); {
	case destinations.GetPublic() != nil:
		return "public hosts"
	case len(destinations.GetAllowlist().GetHosts()) > 0:
		return "only " + plan.Quote(destinations.GetAllowlist().GetHosts()...)
	default:
		return "none"
	}
}

func describeLimits(limits *eipv1.SessionLimits) string {
	var set []string
	add := func(value uint64, text string) {
		if value > 0 {
			set = append(set, text)
		}
	}
	add(limits.GetWallTimeMs(), fmt.Sprint("timeout ", time.Duration(limits.GetWallTimeMs())*time.Millisecond))
	add(limits.GetMemoryBytes(), "memory "+quantity.FormatSize(limits.GetMemoryBytes()))
	add(limits.GetCpuMillicores(), fmt.Sprint("cpus ", float64(limits.GetCpuMillicores())/1000))
	add(limits.GetProcessCount(), fmt.Sprint("pids ", limits.GetProcessCount()))
	add(limits.GetOutputBytes(), "output "+quantity.FormatSize(limits.GetOutputBytes()))
	return cmp.Or(strings.Join(set, ", "), "none")
}

func (s *Sandbox) variableNames(session *eipv1.SessionPlan) []string {
	names := slices.Concat(session.GetVariables(), s.Command.VariableNames())
	for _, secret := range s.Policy.GetSecrets() {
		names = append(names, secret.GetEnv())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s *Sandbox) describeMount(m *eipv1.PlannedMount) string {
	source, access := plan.Quote(m.GetSource()), "writable"
	if s.files != nil && m.GetTarget() == payloadDirectory {
		source = s.describePayload()
	}
	if m.GetReadOnly() {
		access = "read-only"
	}
	switch m.GetKind() {
	case eipv1.MountKind_BIND:
		return source + ", " + access
	case eipv1.MountKind_OVERLAY:
		return source + ", under a temporary overlay"
	case eipv1.MountKind_TMPFS, eipv1.MountKind_DIRECTORY:
		return "empty, " + access
	case eipv1.MountKind_SYMLINK:
		return "a link to " + source
	case eipv1.MountKind_HIDE:
		return "hidden"
	case eipv1.MountKind_PROTECT:
		return "read-only"
	default:
		return "the sandbox's own"
	}
}
