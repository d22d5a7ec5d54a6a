package egressflags

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"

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

// ReportDenied writes a line for each thing that session's policy has lately
// denied. It writes nothing for a Session that cannot say: one without a policy,
// or on a connection without extensions.
func ReportDenied(ctx context.Context, session *client.Session, out io.Writer) error {
	if descriptor := session.Descriptor(); descriptor.GetEgress() == nil || !slices.Contains(descriptor.GetAvailableMethods(), "egress.decisions") {
		return nil
	}
	result, err := session.EgressDecisions(ctx, &eipv1.EgressDecisionsParams{DeniedOnly: true})
	if err != nil {
		return fmt.Errorf("ask what was denied: %w", err)
	}
	_, err = io.WriteString(out, describe(result.GetDecisions()))
	return err
}

func describe(denials []*eipv1.EgressDecision) string {
	var lines []string
	for _, denial := range denials {
		target := denial.GetHost()
		if port := denial.GetPort(); port != 0 {
			target = net.JoinHostPort(target, fmt.Sprint(port))
		}
		line := fmt.Sprintf("a13n-sandbox: denied %s: %s\n", escape(target), escape(denial.GetRule()))
		if !slices.Contains(lines, line) { // they may differ in protocol alone
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "")
}

// escape spells out all that could drive a terminal or pass for another name.
func escape(text string) string {
	quoted := strconv.QuoteToASCII(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}
