package machine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Describe adds to p what the daemon says it would do.
func (s *view) Describe(ctx context.Context, p *sandbox.Outline) error {
	// The copy is not made, so the directory that would hold it stands in. The masks may not fit in a variable.
	settings, err := s.settings(s.wish.temporary, nil)
	if err != nil {
		return err
	}
	variables, err := settings.Variables()
	if err != nil {
		return err
	}
	env := append(s.daemonEnvironment(), variables...)
	session := new(eipv1.SessionPlan)
	if err := envd.Ask(ctx, "plan", env, session); err != nil {
		return err
	}
	identity := session.GetBoundary().GetIdentity()
	p.Add("payload", s.describePayload())
	p.Add("directory", quote.Words(s.directory))
	p.Add("user", fmt.Sprintf("%d:%d", identity.GetUid(), identity.GetGid()))
	p.Add("network", s.describeNetwork())
	p.Add("limits", describeLimits(session.GetLimits()))
	p.Add("variables", quote.Words(s.variableNames(session)...))
	p.Add("audit", quote.IfSet(s.Audit))
	p.Add("tools", quote.Words(s.tools...))
	p.Add("masked", quote.Words(s.maskedPaths()...))
	for _, note := range s.notes {
		p.Add("note", note)
	}
	for _, m := range session.GetMounts() {
		p.Mounts = append(p.Mounts, sandbox.Fact{Subject: quote.Words(m.GetTarget()), Text: s.describeMount(m)})
	}
	return nil
}

func (s *view) maskedPaths() (paths []string) {
	for _, mask := range s.masks {
		paths = append(paths, mask.GetPath())
	}
	return paths
}

func (s *view) describePayload() string {
	if s.files == nil {
		return "none"
	}
	entries, bytes := s.files.Size()
	return fmt.Sprintf("a copy of %s (entries: %d, size: %s)", quote.Words(s.Payloads...), entries, quantity.FormatSize(uint64(bytes)))
}

func (s *view) describeNetwork() string {
	switch hosts := s.spec.Allowed(); {
	case s.spec.ReachesAll():
		return "public hosts"
	case len(hosts) > 0:
		return "only " + quote.Words(hosts...)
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

func (s *view) variableNames(session *eipv1.SessionPlan) []string {
	names := slices.Concat(session.GetVariables(), s.VariableNames(), slices.Collect(maps.Keys(s.environment)))
	for _, secret := range s.spec.Secrets {
		names = append(names, secret.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s *view) describeMount(m *eipv1.PlannedMount) string {
	source, access := quote.Words(m.GetSource()), "writable"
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
