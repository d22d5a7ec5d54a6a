package netpolicy

import (
	"net/netip"
	"strings"

	"a13n-sandbox/cmd/internal/quote"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// IsPrivate reports whether a denial is of a private address, which listing its host does not open.
func IsPrivate(denial *eipv1.EgressDecision) bool {
	address, _ := netip.ParseAddr(denial.GetHost())
	return address.IsPrivate() || strings.Contains(denial.GetRule(), "outside A13N_ENVD_EGRESS_PRIVATE_RANGES")
}

// Remedy returns the command that would let a denied thing through in the named sandbox, or with no name the flag.
// It is empty where there is none, and where the sandbox's text would say more than it seems to.
func Remedy(denial *eipv1.EgressDecision, name string) string {
	host, reason := denial.GetHost(), denial.GetRule()
	address, _ := netip.ParseAddr(host)
	if _, err := parseHost(host); err != nil || denial.GetAllowed() || strings.Contains(host, "*") || CheckNotLoopback(host) != nil {
		return ""
	}
	var words []string
	switch method, path, _ := strings.Cut(denial.GetRequest(), " "); {
	case strings.Contains(reason, "metadata"), strings.Contains(reason, "loopback"), strings.Contains(reason, "link-local"), strings.Contains(reason, "not to ask"),
		strings.Contains(reason, "deny-list"), address.IsValid() && !address.IsGlobalUnicast():
		return ""
	case IsPrivate(denial):
		words = []string{"--allow-private-host", host}
	case method != "":
		if port := denial.GetPort(); port != 80 && port != 443 {
			host = Target(denial)
		}
		rule, err := ParseRequestRule(method + " " + host + path)
		if err != nil || rule.Path != path || strings.Contains(path, "*") || escape(path) != path {
			return ""
		}
		words = []string{"--allow-request", rule.String()}
	case name == "":
		words = []string{"--allow-host", host}
	default:
		words = []string{host}
	}
	if name == "" {
		return quote.Shell(words...)
	} else if strings.HasPrefix(name, "-") {
		name = "--sandbox=" + name
	}
	return "a13n-sandbox allow " + quote.Shell(append([]string{name}, words...)...)
}
