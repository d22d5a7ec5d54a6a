package intercept

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"

	"a13n-sandbox/egress/internal/policy"
	"a13n-sandbox/egress/internal/secrets"
)

// An Outer is a proxy that takes plain HTTP as requests. Most refuse a tunnel to port 80.
type Outer struct {
	// Login is nil if it wants none.
	Login *url.Userinfo
}

// authorizeOuter rewrites the URL of out, so that the outer proxy can take it for no other destination than the Target.
func (p *Proxy) authorizeOuter(out *http.Request, current *policy.Policy) (*secrets.Scrubber, error) {
	switch host := strings.TrimSuffix(strings.TrimSuffix(out.Host, ":80"), "."); {
	case host != "" && !strings.EqualFold(host, p.Target.Host()):
		return nil, policy.Deny("the request's host %+.255q is not the one that was dialled", out.Host)
	case out.Method == http.MethodTrace: // whose answer would have the Login
		return nil, policy.Deny("TRACE does not go through the outer proxy")
	case !strings.HasPrefix(out.URL.Path, "/"):
		return nil, policy.Deny("the request names no path")
	}
	out.Host = p.Target.Host()
	out.URL = &url.URL{Scheme: "http", Host: out.Host, Path: out.URL.Path, RawPath: out.URL.RawPath, RawQuery: out.URL.RawQuery, ForceQuery: out.URL.ForceQuery}
	scrubber := new(secrets.Scrubber)
	if login := p.Outer.Login; login != nil {
		// A proxy's error page may quote the request.
		password, _ := login.Password()
		scrubber = secrets.Hiding(base64.StdEncoding.EncodeToString([]byte(login.Username() + ":" + password)))
	}
	return scrubber, secrets.CheckPlain(current, out.Header)
}
