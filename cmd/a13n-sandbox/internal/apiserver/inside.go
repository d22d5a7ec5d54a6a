package apiserver

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"path"
	"strconv"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/guest"
	"a13n-sandbox/cmd/internal/fleet"
	"a13n-sandbox/cmd/internal/quota"
)

const (
	// guestPort is where the SDKs look for commands and files.
	guestPort = 49983

	accessHeader  = "X-Access-Token"
	trafficHeader = "E2b-Traffic-Access-Token"
	idHeader      = "E2b-Sandbox-Id"
	portHeader    = "E2b-Sandbox-Port"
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
	m, isPublic, err := s.authorize(r, to)
	if err == nil && to.port == guestPort && r.URL.Path == "/health" {
		s.reportHealth(w, r, m)
		return
	}
	// failure is how a request went that has been answered.
	var failure error
	defer func() { s.finish(line, cmp.Or(err, failure)) }() // a response that breaks off ends in a panic
	if err == nil {
		if line.Session = m.ID; !isPublic {
			line.Principal = principalOf("token", m.Lease().Owner)
		}
		err = s.admit(w, r, caller{m.Lease().Owner, m.ID, isPublic}, func(memory *quota.Claim) error {
			t, link, err := s.tenantOf(r.Context(), m)
			switch {
			case errors.Is(err, fleet.ErrPaused), errors.Is(err, fleet.ErrNotFound):
				return errGone(m.ID)
			case err != nil:
				return err
			case to.port != guestPort:
				line.Target = "port " + strconv.Itoa(int(to.port))
				s.keys.removeFrom(r.Header)
				failure = errBrokenOff // unless forward returns
				failure = t.forward(w, r, to, m.Lease().PortHost)
				return nil
			}
			if line.Target, failure = t.guest.Serve(w, r, memory); !errors.Is(failure, guest.ErrGone) {
				return nil
			}
			if link.CloseIfEnded(); w.Header().Get("Content-Type") != "" {
				// A stream that breaks off makes the SDKs ask whether the sandbox still runs.
				panic(http.ErrAbortHandler)
			}
			return errGone(m.ID)
		})
	}
	if err != nil {
		refuse(w, r, err)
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

// authorize returns the sandbox that r may use at that port, and whether that is because anyone may.
func (s *server) authorize(r *http.Request, to address) (_ *fleet.Member, isPublic bool, _ error) {
	if to.port == 0 {
		return nil, false, fleet.Refusal("the sandbox's port is a number from 1 to 65535")
	} else if to.port == guestPort && r.URL.Path == "/files" && r.URL.Query().Has("signature") {
		m, err := s.signer(r, to.id)
		return m, false, err
	}
	switch m := s.fleet.Lookup(to.id); {
	case m == nil && to.id != "":
		return nil, false, errGone(to.id)
	case m != nil && equal(r.Header.Get(accessHeader), m.Lease().AccessToken):
		return m, false, nil
	case m != nil && to.port == guestPort && r.URL.Path == "/health":
		return m, true, nil
	case m == nil || to.port == guestPort:
		return nil, false, problemf(http.StatusUnauthorized, "the request lacks the sandbox's access token")
	case equal(r.Header.Get(trafficHeader), m.Lease().TrafficToken):
		return m, false, nil
	case m.Lease().PrivatePorts || to.port == interpreterPort:
		return nil, false, problemf(http.StatusForbidden, "the request lacks the sandbox's traffic access token")
	default:
		return m, true, nil
	}
}

func equal(given, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}
