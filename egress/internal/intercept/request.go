package intercept

import (
	"errors"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"a13n-sandbox/egress/internal/policy"
	"a13n-sandbox/egress/internal/secrets"
)

func (p *Proxy) serveRequest(w http.ResponseWriter, r *http.Request) {
	if !p.busy.TryRLock() {
		return
	}
	defer p.busy.RUnlock()
	if err := p.forward(w, r); err != nil {
		status, body := Explain(p.Target, err)
		http.Error(w, body, status)
	}
}

// forward returns an error only while nothing has been written to w.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request) error {
	out := p.outbound(r)
	current, permit, denial := p.Decide()
	var request string
	if denial == nil && permit.Basis == policy.ByRequest {
		request = describe(r)
		permit.Rule, denial = p.applyRules(current, out, isWebSocket(r.Header))
	}
	var scrubber *secrets.Scrubber
	if denial == nil {
		scrubber, denial = p.authorize(current, out, &permit)
	}
	if err := p.Record(permit, request, denial); err != nil {
		return err
	}
	p.Sending(r.Context())
	if !scrubber.IsIdle() {
		askForReadable(out.Header)
	}
	transport := p.transport
	if isWebSocket(r.Header) {
		out.Header.Set("Connection", "Upgrade")
		out.Header.Set("Upgrade", "websocket")
		out.Header.Del("Sec-WebSocket-Extensions") // Compressed frames could hide a secret.
		transport = p.newTransport(r.Context(), "http/1.1")
		defer transport.CloseIdleConnections()
	}
	// The origin may answer while the upload goes on. HTTP/2 always allows that.
	_ = http.NewResponseController(w).EnableFullDuplex()
	response, err := transport.RoundTrip(out)
	if err != nil {
		if form, ok := out.Body.(*guardedForm); ok && form.tripped.Load() {
			return p.Record(permit, request, errMethodOverride())
		}
		if cause, ok := errors.AsType[*explained](err); ok {
			return cause
		}
		// Other errors may quote the origin, and so a secret.
		return errors.New("the server sent no valid response")
	}
	defer response.Body.Close()
	if p.Outer != nil && response.StatusCode < http.StatusBadRequest {
		scrubber = new(secrets.Scrubber) // only the outer proxy has seen its Login, and its own responses are errors
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		return relayWebSocket(w, r, response, scrubber, func() { p.Sending(r.Context()) })
	}
	if err = respond(w, response, scrubber); errors.Is(err, errBrokenOff) {
		p.abort(r)
	}
	return err
}

// abort ends the handler of r with an error at the client, since a clean end would make a truncated body look complete.
func (p *Proxy) abort(r *http.Request) {
	if !r.ProtoAtLeast(1, 1) {
		p.Reset() // without chunks, a close is the body's end
	}
	panic(http.ErrAbortHandler)
}

// outbound returns r as it goes to the origin, still with its placeholders.
func (p *Proxy) outbound(r *http.Request) *http.Request {
	out := r.Clone(r.Context())
	out.URL.Scheme, out.URL.Host = "https", p.Target.String()
	if p.isPlain() {
		out.URL.Scheme = "http"
	}
	out.RequestURI, out.Close = "", false
	out.Trailer = r.Trailer // the same map, filled in when the body ends
	if r.ContentLength == 0 {
		out.Body = nil
	}
	removeHopByHop(out.Header)
	if httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers") {
		out.Header.Set("Te", "trailers") // gRPC insists on it.
	}
	if _, ok := out.Header["User-Agent"]; !ok {
		out.Header.Set("User-Agent", "") // or net/http would add its own
	}
	return out
}

// authorize makes the checks that need no request rule, puts out's secrets in, and adds their names to permit.
func (p *Proxy) authorize(current *policy.Policy, out *http.Request, permit *policy.Permit) (_ *secrets.Scrubber, denial error) {
	if out.Method == http.MethodConnect {
		return nil, policy.Deny("CONNECT cannot be intercepted")
	}
	if p.Outer != nil {
		return p.authorizeOuter(out, current)
	}
	if denial = p.Target.CheckHost(out.Host); denial != nil {
		return nil, denial
	}
	if p.isPlain() {
		return new(secrets.Scrubber), secrets.CheckPlain(current, out.Header)
	}
	injection, denial := secrets.Inject(current, p.Target, out.Header)
	current.SetHeaders(p.Target, out.Header)
	switch {
	case denial != nil:
		return nil, denial
	case !p.ScrubsAll && !current.HasSecretFor(p.Target) && len(current.HiddenHeaders(p.Target)) == 0:
		return new(secrets.Scrubber), nil // so that a package arrives byte for byte
	case len(injection.Used) > 0:
		permit.Rule += " with " + strings.Join(injection.Used, ", ")
	}
	return injection.Scrubber(), nil
}

func removeHopByHop(header http.Header) {
	for _, value := range header["Connection"] {
		for name := range strings.SplitSeq(value, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range []string{"Connection", "Keep-Alive", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade"} {
		header.Del(name)
	}
}
