package intercept

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"a13n-sandbox/egress/internal/policy"
)

// describe returns r's method and path for a log. The query may hold a credential.
func describe(r *http.Request) string {
	return fmt.Sprintf("%.32s %.256s", url.PathEscape(r.Method), r.URL.EscapedPath())
}

// applyRules returns the request rule that allows out, and gives out the path that the rule has matched.
// It refuses whatever could make a server act on another method, path or host.
func (p *Proxy) applyRules(current *policy.Policy, out *http.Request, opensWebSocket bool) (rule string, _ error) {
	// EscapedPath is what net/http sends, whichever way the client spelled it.
	permit, denial := current.DecideRequest(p.Target, out.Method, out.URL.EscapedPath())
	if denial != nil {
		return "", denial
	}
	path, err := url.PathUnescape(permit.Path)
	out.URL.Path, out.URL.RawPath, out.Trailer = path, permit.Path, nil
	switch _, port, _ := net.SplitHostPort(out.Host); {
	case err != nil || out.URL.EscapedPath() != permit.Path || strings.Contains(out.URL.RawQuery, " "):
		return "", policy.Deny("the request's target is malformed")
	case port != "" && port != strconv.Itoa(int(p.Target.Port)):
		return "", policy.Deny("the request's host names another port than was dialled")
	case (out.Method == http.MethodGet || out.Method == http.MethodHead) && out.Body != nil:
		// A server that reads no body there would take it for the next request.
		return "", policy.Deny("under a request rule, %s takes no body", out.Method)
	}
	for name := range out.Header {
		if overridesTarget(name) {
			return "", policy.Deny("the header %.64s could name another path or host", name)
		}
	}
	if permit.AnyMethod {
		return permit.Rule, nil
	}
	if opensWebSocket {
		return "", policy.Deny("a WebSocket needs a request rule that allows every method")
	}
	return permit.Rule, keepMethod(out)
}

// foldName normalizes the spellings that CGI and later frameworks treat as the same header or parameter.
func foldName(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '.' {
			return '-'
		}
		return r
	}, strings.ToLower(name))
}

func overridesTarget(header string) bool {
	return slices.Contains([]string{
		"x-original-url", "x-original-uri", "x-rewrite-url", "x-override-url", "x-forwarded-uri", "x-forwarded-path", "x-forwarded-prefix",
		"x-envoy-original-path", "forwarded", "x-forwarded-host", "x-forwarded-server", "x-host", "x-original-host", "x-http-host-override",
	}, foldName(header))
}
