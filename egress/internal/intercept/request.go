package intercept

import (
	"errors"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"a13n-sandbox/egress/internal/policy"
	"a13n-sandbox/egress/internal/secrets"
)

// A Message is a request, or one message of the WebSocket that a request opened. All of it is the command's own text.
type Message struct {
	Host, Method, Path string
	// HasSecret says that a secret is bound to the host, as one is to an agent's model and none to a package registry.
	HasSecret   bool
	InWebSocket bool
}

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
	rule, scrubber, denial := p.authorize(out)
	if err := p.Record(rule, denial); err != nil {
		return err
	}
	message := Message{Host: p.Target.Host(), Method: r.Method, Path: r.URL.Path, HasSecret: p.Policy().HasSecretFor(p.Target)}
	p.Sending(r.Context(), message)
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
		if cause, ok := errors.AsType[*explained](err); ok {
			return cause
		}
		// Other errors may quote the origin, and so a secret.
		return errors.New("the server sent no valid response")
	}
	defer response.Body.Close()
	if p.Outer != nil && response.StatusCode < http.StatusBadRequest {
		scrubber = new(secrets.Scrubber) // only the proxy has seen its Login, and it speaks in errors
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		message.InWebSocket = true
		return relayWebSocket(w, r, response, scrubber, func() { p.Sending(r.Context(), message) })
	}
	return respond(w, response, scrubber)
}

// outbound returns r as it goes to the origin, still with its placeholders.
func (p *Proxy) outbound(r *http.Request) *http.Request {
	out := r.Clone(r.Context())
	out.URL.Scheme, out.URL.Host = "https", p.Target.String()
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

// authorize decides on out by the policy of this moment, and puts its secrets in.
func (p *Proxy) authorize(out *http.Request) (rule string, _ *secrets.Scrubber, denial error) {
	current := p.Policy()
	if rule, denial = current.Decide(p.Target); denial != nil {
		return "", nil, denial
	}
	if out.Method == http.MethodConnect {
		return "", nil, policy.Deny("CONNECT cannot be intercepted")
	}
	if p.Outer != nil {
		scrubber, denial := p.authorizePlain(out, current)
		return rule, scrubber, denial
	}
	if denial = p.Target.CheckHost(out.Host); denial != nil {
		return "", nil, denial
	}
	injection, denial := secrets.Inject(current, p.Target, out.Header)
	if denial != nil {
		return "", nil, denial
	}
	if len(injection.Used) > 0 {
		rule += " with " + strings.Join(injection.Used, ", ")
	}
	return rule, injection.Scrubber(), nil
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
