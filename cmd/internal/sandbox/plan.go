package sandbox

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/quantity"
)

// DefaultPIDs is a quarter of the process IDs that Linux has by default.
const DefaultPIDs = 8192

// DefaultMemory leaves a machine a quarter of its memory.
func DefaultMemory(machineBytes uint64) uint64 {
	const step = 64 << 20
	return machineBytes / 4 * 3 / step * step
}

// A Plan is a Spec that a driver can enforce, with nothing left to choose. What is shown of it is what is launched.
type Plan struct {
	Spec
	// Reason says why the Spec's Driver was chosen.
	Reason string

	driverFacts []Fact
	whyNoLimit  string
	// layout is nil unless the Spec [Spec.IsLaidOut].
	layout Layout
}

// A Fact is one thing that a sandbox is or can reach, in words for people. Its text is not safe for a terminal.
type Fact struct {
	Subject, Text string
	// Alarming marks what exposes the user's machine.
	Alarming bool
}

func (f Fact) String() string { return f.Subject + ": " + f.Text }

// MakePlan gives a settled Spec each limit that was neither asked for nor lifted, and refuses what
// the ceiling forbids or the driver cannot enforce. ceiling may be nil. It makes no system call.
func MakePlan(spec Spec, ceiling *Ceiling, can Abilities) (Plan, error) {
	if err := ceiling.Fit(spec); err != nil {
		return Plan{}, err
	}
	if err := can.check(spec); err != nil {
		return Plan{}, err
	}
	for _, limit := range []struct {
		subject         string
		asked, enforced bool
	}{
		{"memory", spec.MemoryBytes != 0 && !spec.Defaults.Memory, can.LimitsMemory},
		{"CPUs", spec.Millicores != 0, can.LimitsCPU},
		{"processes", spec.PIDs != 0 && !spec.Defaults.PIDs, can.LimitsPIDs},
	} {
		if limit.asked && !limit.enforced {
			return Plan{}, fmt.Errorf("the %s driver cannot limit %s on this machine: %s", spec.Driver, limit.subject, can.WhyNoLimit)
		}
	}
	if spec.Defaults.Memory || spec.MemoryBytes == 0 && !spec.Lifted.Memory {
		if spec.Defaults.Memory, spec.MemoryBytes = true, 0; can.LimitsMemory {
			spec.MemoryBytes = DefaultMemory(can.MemoryBytes)
		}
	}
	if spec.Defaults.PIDs || spec.PIDs == 0 && !spec.Lifted.PIDs {
		if spec.Defaults.PIDs, spec.PIDs = true, 0; can.LimitsPIDs {
			spec.PIDs = DefaultPIDs
		}
	}
	spec.HasGateway = spec.HasGateway || can.GivesGateway
	if can.IsRemote {
		spec.AgentCache = ""
	}
	return Plan{Spec: spec, whyNoLimit: can.WhyNoLimit, driverFacts: slices.Concat(can.Facts, checkpointFacts(can.SavesOnlyWorkspace))}, nil
}

// check refuses what is no limit, and the driver cannot give.
func (can Abilities) check(spec Spec) error {
	switch {
	case spec.RuntimeClass != "" && !can.HasRuntimeClasses:
		return fmt.Errorf("the %s driver has no runtime classes, which only a cluster has", spec.Driver)
	case spec.Home != HomeNone && can.IsRemote:
		return fmt.Errorf("the %s driver cannot mount your home directory, since its sandboxes run on other machines", spec.Driver)
	case can.WhyOnlyOpen != "" && (!spec.IsOpen() || spec.NeedsGateway()):
		return fmt.Errorf("the %s driver cannot keep a sandbox to the network %q: %s", spec.Driver, spec.Network, can.WhyOnlyOpen)
	default:
		return nil
	}
}

// Facts tell what the sandbox will expose.
func (p Plan) Facts() []Fact { return p.facts(p.Reason, p.whyNoLimit, p.driverFacts) }

func (s Spec) facts(reason, whyNoLimit string, driverFacts []Fact) []Fact {
	facts := append([]Fact{{"home", s.describeHome(), s.Home != HomeNone}}, s.NetworkFacts()...)
	add := func(subject, text string) { facts = append(facts, Fact{Subject: subject, Text: text}) }
	facts = slices.Concat(facts, driverFacts)
	add("resources", s.describeLimits(whyNoLimit))
	if !s.Expires.IsZero() {
		add("expires", s.Expires.Local().Format(time.DateTime))
	}
	if reason != "" {
		reason = ", since " + reason
	}
	add("driver", s.Driver+reason)
	return facts
}

// NetworkFacts tell of the network and the secrets.
func (s Spec) NetworkFacts() []Fact {
	facts := []Fact{{"network", s.describeNetwork(), s.IsOpen()}}
	add := func(subject, text string) { facts = append(facts, Fact{Subject: subject, Text: text}) }
	if len(s.PrivateRanges) > 0 && s.Network != NetworkNone {
		add("private ranges", JoinRanges(s.PrivateRanges, ", ")+" count as public")
	}
	if len(s.PrivateHosts) > 0 {
		facts = append(facts, Fact{"private hosts", strings.Join(s.PrivateHosts, ", "), true})
	}
	if len(s.DeniedHosts) > 0 {
		add("denied", strings.Join(s.DeniedHosts, ", "))
	}
	if s.AskMs > 0 {
		add("other hosts", fmt.Sprintf("wait up to %s for your answer", time.Duration(s.AskMs)*time.Millisecond))
	}
	for _, secret := range s.Secrets {
		add("secret", fmt.Sprintf("%s is sent to %s, and commands see a placeholder", secret.Name, strings.Join(secret.Hosts, ", ")))
	}
	return facts
}

func (s Spec) describeHome() string {
	switch s.Home {
	case HomeReadOnly:
		return fmt.Sprintf("%q can be read at %s", s.HomeDirectory, HomePath)
	case HomeReadWrite:
		return fmt.Sprintf("%q can be read and changed at %s", s.HomeDirectory, HomePath)
	default:
		return "not mounted"
	}
}

func (s Spec) describeNetwork() string {
	switch hosts := s.Allowed(); {
	case s.ReachesAll() && len(s.Secrets) > 0:
		return "every public host, and not this machine or its neighbours: with a secret, the network is never open"
	case s.Network == NetworkPublic:
		return "public addresses, and not this machine, its neighbours or a cloud's metadata service"
	case s.Network == NetworkOpen:
		return "open, to all that this machine's network reaches, the machine and its neighbours included"
	case len(hosts) == 0:
		return "none"
	default:
		return "only " + strings.Join(hosts, ", ")
	}
}

func (s Spec) describeLimits(whyNoLimit string) string {
	why := "since " + cmp.Or(whyNoLimit, "this machine's cgroups cannot enforce the default")
	describe := func(subject string, limit uint64, text string, isDefault bool) string {
		switch {
		case limit == 0 && isDefault:
			text, why = subject+" unlimited, "+why, "for the same reason"
			return text
		case limit == 0:
			return subject + " unlimited"
		case isDefault:
			return subject + " " + text + " (default)"
		default:
			return subject + " " + text
		}
	}
	parts := []string{
		describe("memory", s.MemoryBytes, quantity.FormatSize(s.MemoryBytes), s.Defaults.Memory),
		describe("processes", s.PIDs, strconv.FormatUint(s.PIDs, 10), s.Defaults.PIDs),
	}
	if s.Millicores != 0 {
		parts = append(parts, fmt.Sprint("CPUs ", float64(s.Millicores)/1000))
	}
	return strings.Join(parts, "; ")
}
