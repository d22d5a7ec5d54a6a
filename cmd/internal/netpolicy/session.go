package netpolicy

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Apply makes configuration ask device for policy. A nil policy changes nothing.
func Apply(policy *eipv1.EgressPolicy, device *client.Device, configuration *eipv1.SessionConfiguration) {
	if policy == nil {
		return
	}
	configuration.Egress = policy
	if device.Dialect().HasOwnerEpochs() { // before that, the Device alone decides
		configuration.EgressMode = eipv1.EgressMode_CONTROLLED
	}
}

// ReportDenied writes a line for each thing that session's policy has lately denied.
func ReportDenied(ctx context.Context, session *client.Session, out io.Writer) error {
	return AllDenials(session).Report(ctx, out)
}

// Denials are what a Session's policy denies from some time on.
type Denials struct {
	session *client.Session
	// after is by the daemon's clock, which may not be ours.
	after time.Time
	// name is that of the sandbox, if it has one.
	name string
}

// AllDenials has all that session remembers.
func AllDenials(session *client.Session) *Denials { return &Denials{session: session} }

// WatchDenials leaves out what session has denied so far.
func WatchDenials(ctx context.Context, session *client.Session) *Denials {
	watch := &Denials{session: session}
	earlier, _ := watch.list(ctx) // Report meets the same failure, once the command has had its turn
	for _, denial := range earlier {
		if at := denial.GetTime().AsTime(); at.After(watch.after) {
			watch.after = at
		}
	}
	return watch
}

// In makes the report name the command that amends this sandbox, in place of a flag.
func (d *Denials) In(name string) *Denials {
	d.name = name
	return d
}

// Report writes a line for each, and how to allow it.
func (d *Denials) Report(ctx context.Context, out io.Writer) error {
	denials, err := d.list(ctx)
	if err == nil && len(denials) > 0 {
		_, err = io.WriteString(out, describe(denials, d.name))
	}
	return err
}

// list is empty for a Session that cannot say: one without a policy, or on a connection without extensions.
func (d *Denials) list(ctx context.Context) ([]*eipv1.EgressDecision, error) {
	if descriptor := d.session.Descriptor(); descriptor.GetEgress() == nil || !slices.Contains(descriptor.GetAvailableMethods(), "egress.decisions") {
		return nil, nil
	}
	result, err := d.session.EgressDecisions(ctx, &eipv1.EgressDecisionsParams{DeniedOnly: true})
	if err != nil {
		return nil, fmt.Errorf("ask what was denied: %w", err)
	}
	return slices.DeleteFunc(result.GetDecisions(), func(denial *eipv1.EgressDecision) bool { return !denial.GetTime().AsTime().After(d.after) }), nil
}

// Target returns a decision's host, with its port if it has one.
func Target(decision *eipv1.EgressDecision) string {
	if port := decision.GetPort(); port != 0 {
		return net.JoinHostPort(decision.GetHost(), fmt.Sprint(port))
	}
	return decision.GetHost()
}

func describe(denials []*eipv1.EgressDecision, name string) string {
	var lines []string
	add := func(line string) {
		if !slices.Contains(lines, line) { // they may differ in protocol alone
			lines = append(lines, line)
		}
	}
	for _, denial := range denials {
		target := strings.TrimSpace(Target(denial) + " " + denial.GetRequest())
		add(fmt.Sprintf("a13n-sandbox: denied %s: %s\n", escape(target), escape(denial.GetRule())))
		if remedy := Remedy(denial, name); remedy != "" {
			add("a13n-sandbox: to allow it: " + remedy + "\n")
		}
	}
	return strings.Join(lines, "")
}

// escape spells out all that could drive a terminal or pass for another name.
func escape(text string) string {
	quoted := strconv.QuoteToASCII(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}
