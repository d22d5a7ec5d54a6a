package apiserver

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/guest"
	"a13n-sandbox/cmd/internal/fleet"
)

const (
	// guestPort is where the SDKs look for commands and files.
	guestPort = 49983

	accessHeader  = "X-Access-Token"
	trafficHeader = "E2b-Traffic-Access-Token"
	idHeader      = "E2b-Sandbox-Id"
	portHeader    = "E2b-Sandbox-Port"

	// maxSignedBytes bounds what is hashed once for every sandbox.
	maxSignedBytes = 8 << 10
)

// An address is a sandbox's port. A signed URL has no id, and port is zero if the request's is no port.
type address struct {
	id   string
	port uint16
}

// addressOf goes by the host's name first: a page that a sandbox serves can set headers, and not that.
func (s *server) addressOf(r *http.Request) (_ address, isInside bool) {
	label, domain, _ := strings.Cut(strings.ToLower(r.Host), ".")
	port, id, _ := strings.Cut(label, "-")
	if domain != s.domain || id == "" {
		id, port = r.Header.Get(idHeader), cmp.Or(r.Header.Get(portHeader), strconv.Itoa(guestPort))
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		number = 0
	}
	return address{id, uint16(number)}, id != "" || r.URL.Path == "/files"
}

// A tenant is what the server keeps for one connection to a sandbox.
type tenant struct {
	guest *guest.Guest
	ports *http.Transport
	meter meter
}

func (s *server) tenantOf(ctx context.Context, m *fleet.Member) (*tenant, *fleet.Link, error) {
	link, err := m.Connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tenants[link]
	if t == nil {
		t = &tenant{guest: guest.New(m.ID, link, m.Lease().Defaults), ports: newPortTransport(link)}
		s.tenants[link] = t
		context.AfterFunc(link.Context, func() {
			t.ports.CloseIdleConnections()
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.tenants, link)
		})
	}
	return t, link, nil
}

// errGone has the words by which the SDKs know a sandbox that has ended or is paused.
func errGone(id string) error {
	return &problem{Code: http.StatusBadGateway, Message: "The sandbox was not found", SandboxID: id[:min(len(id), 64)]}
}

var errBrokenOff = problemf(http.StatusBadGateway, "the port's response has broken off")

func (s *server) serveInside(w http.ResponseWriter, r *http.Request, to address) {
	line := s.begin(actionOf(r, to))
	line.Session = to.id
	m, err := s.admit(r, to)
	if err == nil && to.port == guestPort && r.URL.Path == "/health" {
		s.reportHealth(w, r, m)
		return
	}
	defer func() { s.finish(line, err) }() // a response that breaks off ends in a panic
	var t *tenant
	if err == nil {
		line.Session, line.Principal = m.ID, principalOf("token", m.Lease().Owner)
		if t, _, err = s.tenantOf(r.Context(), m); errors.Is(err, fleet.ErrPaused) || errors.Is(err, fleet.ErrNotFound) {
			err = errGone(m.ID)
		}
	}
	switch {
	case err != nil:
		refuse(w, r, err)
	case to.port != guestPort:
		line.Target = "port " + strconv.Itoa(int(to.port))
		s.keys.removeFrom(r.Header)
		err = errBrokenOff // unless forward returns
		err = t.forward(w, r, to, m.Lease().PortHost)
	default:
		if line.Target, err = t.guest.Serve(w, r); errors.Is(err, guest.ErrGone) {
			if w.Header().Get("Content-Type") != "" {
				// A stream that breaks off makes the SDKs ask whether the sandbox still runs.
				panic(http.ErrAbortHandler)
			}
			refuse(w, r, errGone(m.ID))
		}
	}
}

// reportHealth resumes no sandbox, and needs no token.
func (s *server) reportHealth(w http.ResponseWriter, r *http.Request, m *fleet.Member) {
	if m.Lease().IsPaused() {
		refuse(w, r, errGone(m.ID))
	} else if _, err := m.Connect(r.Context()); err != nil {
		refuse(w, r, errGone(m.ID))
	} else {
		w.WriteHeader(http.StatusNoContent)
	}
}

// actionOf returns one of a few words, so that it can label a metric.
func actionOf(r *http.Request, to address) string {
	switch name := strings.ToLower(path.Base(r.URL.Path)); {
	case to.port != guestPort:
		return "port.request"
	case !guest.HasRoute(r):
		return "unknown"
	case name == "files" && r.Method == http.MethodPost:
		return "file.upload"
	case name == "files":
		return "file.download"
	case strings.HasPrefix(r.URL.Path, "/filesystem."):
		return "file." + name
	default:
		return "process." + name
	}
}

// admit returns the sandbox that r may use at that port.
func (s *server) admit(r *http.Request, to address) (*fleet.Member, error) {
	if to.port == 0 {
		return nil, fleet.Refusal("the sandbox's port is a number from 1 to 65535")
	} else if to.port == guestPort && r.URL.Path == "/files" && r.URL.Query().Has("signature") {
		return s.signer(r, to.id)
	}
	m := s.fleet.Lookup(to.id)
	if m == nil && to.id != "" {
		return nil, errGone(to.id)
	}
	switch {
	case m != nil && equal(r.Header.Get(accessHeader), m.Lease().AccessToken):
	case m != nil && to.port == guestPort && r.URL.Path == "/health":
	case m == nil || to.port == guestPort:
		return nil, problemf(http.StatusUnauthorized, "the request lacks the sandbox's access token")
	case (m.Lease().PrivatePorts || to.port == interpreterPort) && !equal(r.Header.Get(trafficHeader), m.Lease().TrafficToken):
		return nil, problemf(http.StatusForbidden, "the request lacks the sandbox's traffic access token")
	}
	return m, nil
}

func equal(given, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}

// signer returns the sandbox whose token has signed the URL. The SDKs leave its ID out, so each is tried.
func (s *server) signer(r *http.Request, id string) (*fleet.Member, error) {
	query, operation, suffix := r.URL.Query(), "read", ""
	if r.Method == http.MethodPost {
		operation = "write"
	}
	if query.Has("signature_expiration") {
		suffix = ":" + query.Get("signature_expiration")
	}
	// A "+" of base64 that was not escaped reads as a space.
	signature, prefix := strings.ReplaceAll(query.Get("signature"), " ", "+"), query.Get("path")+":"+operation+":"+query.Get("username")+":"
	// The signature covers the account in the URL, and no other.
	r.Header.Del("Authorization")
	for _, m := range s.fleet.All() {
		if len(r.URL.RawQuery) > maxSignedBytes || cmp.Or(id, m.ID) != m.ID {
			continue
		}
		if sum := sha256.Sum256([]byte(prefix + m.Lease().AccessToken + suffix)); !equal(signature, "v1_"+base64.RawStdEncoding.EncodeToString(sum[:])) {
			continue
		}
		if until, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64); suffix != "" && (err != nil || until < time.Now().Unix()) {
			return nil, problemf(http.StatusUnauthorized, "signature is already expired")
		}
		return m, nil
	}
	return nil, problemf(http.StatusUnauthorized, "invalid signature")
}
