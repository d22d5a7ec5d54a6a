package do

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/envd"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// printPlan shows what the daemon says it would do.
func (s *sandbox) printPlan(ctx context.Context, out io.Writer) error {
	// The copy is not made, so the directory that would hold it stands in.
	env, err := s.daemonEnvironment(s.temporary)
	if err != nil {
		return err
	}
	plan := new(eipv1.SessionPlan)
	if err := envd.Ask(ctx, "plan", env, plan); err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	identity := plan.GetBoundary().GetIdentity()
	for _, row := range [][2]string{
		{"command", quoteAll(s.command.Argv)},
		{"directory", quote(s.directory)},
		{"user", fmt.Sprintf("%d:%d", identity.GetUid(), identity.GetGid())},
		{"network", s.describeNetwork()},
		{"limits", describeLimits(plan.GetLimits())},
		{"variables", quoteAll(s.variableNames(plan))},
		{"import", quoteIfSet(s.importTar)},
		{"export", quoteIfSet(s.exportTar)},
		{"audit", quoteIfSet(s.audit)},
		{"note", strings.Trim(strconv.Quote(s.note), `"`)},
	} {
		if row[1] != "" {
			fmt.Fprintf(table, "%s\t%s\n", row[0], row[1])
		}
	}
	fmt.Fprintln(table, "\nmounts, in order")
	for _, m := range plan.GetMounts() {
		fmt.Fprintf(table, "  %s\t%s\n", quote(m.GetTarget()), s.describeMount(m))
	}
	return table.Flush()
}

func (s *sandbox) describeNetwork() string {
	switch destinations := s.policy.GetDestinations(); {
	case destinations.GetPublic() != nil:
		return "public hosts"
	case len(destinations.GetAllowlist().GetHosts()) > 0:
		return "only " + quoteAll(destinations.GetAllowlist().GetHosts())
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
	add(limits.GetMemoryBytes(), "memory "+formatSize(limits.GetMemoryBytes()))
	add(limits.GetCpuMillicores(), fmt.Sprint("cpus ", float64(limits.GetCpuMillicores())/1000))
	add(limits.GetProcessCount(), fmt.Sprint("pids ", limits.GetProcessCount()))
	add(limits.GetOutputBytes(), "output "+formatSize(limits.GetOutputBytes()))
	return cmp.Or(strings.Join(set, ", "), "none")
}

func (s *sandbox) variableNames(plan *eipv1.SessionPlan) []string {
	names := slices.Clone(plan.GetVariables())
	for _, variable := range s.command.Variables {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	for _, secret := range s.policy.GetSecrets() {
		names = append(names, secret.GetEnv())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s *sandbox) describeMount(m *eipv1.PlannedMount) string {
	source, access := quote(m.GetSource()), "writable"
	if s.files != nil && m.GetTarget() == workspace {
		entries, bytes := s.files.Size()
		source = fmt.Sprintf("a copy of %s (entries: %d, size: %s)", quoteAll(s.payloads), entries, formatSize(uint64(bytes)))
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

// quote leaves plain words as they are, and keeps the rest from driving a terminal.
func quote(word string) string {
	if quoted := strconv.Quote(word); word == "" || quoted != `"`+word+`"` || strings.Contains(word, " ") {
		return quoted
	}
	return word
}

func quoteIfSet(word string) string {
	if word == "" {
		return ""
	}
	return quote(word)
}

func quoteAll(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return strings.Join(quoted, " ")
}
