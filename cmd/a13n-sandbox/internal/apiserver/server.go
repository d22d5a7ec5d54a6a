// Package apiserver is the face that speaks E2B's API, so that its SDKs, and the frameworks on top of them, get sandboxes of ours.
//
// One port takes three kinds of request:
//
//	a key                          the life cycle: sandboxes, snapshots, templates
//	a sandbox's ID and its token   commands and files, which package guest serves
//	a sandbox's ID and a port      whatever listens on that port inside
package apiserver

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/connect"
	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/guest"
	"a13n-sandbox/cmd/a13n-sandbox/internal/trail"
	"a13n-sandbox/cmd/internal/fleet"
	"a13n-sandbox/cmd/internal/quota"
	"a13n-sandbox/cmd/internal/sandbox"
)

// maxBodyBytes bounds a request about the life cycle.
const maxBodyBytes = 1 << 20

type server struct {
	fleet *fleet.Fleet
	keys  keys
	// uploadKey signs the URLs of uploads, which therefore end with this server.
	uploadKey string
	// domain follows PORT-ID. in the name of a sandbox's port.
	domain string
	// machine has what a sandbox without limits can use.
	machine  sandbox.Abilities
	patience time.Duration
	audit    *auditLog
	counts   counts
	routes   *http.ServeMux

	maxRequests int
	ledger      quota.Ledger
	idle        idleConns

	mu sync.Mutex
	// tenants has one for each live connection.
	tenants map[*fleet.Link]*tenant
}

// An exchange is a request with a key, and what the audit log is to say of it.
type exchange struct {
	*server
	w      http.ResponseWriter
	r      *http.Request
	owner  string
	line   *trail.Record
	memory *quota.Claim
}

func (s *server) addRoutes() {
	s.routes = http.NewServeMux()
	s.routes.HandleFunc("PUT /uploads", s.upload)
	for pattern, route := range map[string]struct {
		action string
		serve  func(*exchange) error
	}{
		"POST /sandboxes":                                 {"sandbox.create", (*exchange).createWithShortTimeout},
		"POST /v2/sandboxes":                              {"sandbox.create", (*exchange).create},
		"GET /sandboxes":                                  {"sandbox.list", (*exchange).listRunning},
		"GET /v2/sandboxes":                               {"sandbox.list", (*exchange).list},
		"GET /sandboxes/{id}":                             {"sandbox.describe", onMember((*exchange).describe)},
		"DELETE /sandboxes/{id}":                          {"sandbox.kill", onMember((*exchange).kill)},
		"POST /sandboxes/{id}/connect":                    {"sandbox.connect", onMember((*exchange).connect)},
		"POST /v2/sandboxes/{id}/connect":                 {"sandbox.connect", onMember((*exchange).connect)},
		"POST /sandboxes/{id}/resume":                     {"sandbox.connect", onMember((*exchange).connect)},
		"POST /sandboxes/{id}/timeout":                    {"sandbox.timeout", onMember((*exchange).setTimeout)},
		"PUT /sandboxes/{id}/paused-retention":            {"sandbox.retention", onMember((*exchange).setRetention)},
		"POST /sandboxes/{id}/pause":                      {"sandbox.pause", onMember((*exchange).pause)},
		"POST /sandboxes/{id}/fork":                       {"sandbox.fork", onMember((*exchange).fork)},
		"PUT /sandboxes/{id}/network":                     {"sandbox.network", onMember((*exchange).updateNetwork)},
		"GET /sandboxes/{id}/metrics":                     {"sandbox.metrics", onMember((*exchange).sandboxMetrics)},
		"POST /sandboxes/{id}/snapshots":                  {"snapshot.create", onMember((*exchange).snapshot)},
		"GET /snapshots":                                  {"snapshot.list", (*exchange).listSnapshots},
		"GET /v2/templates":                               {"template.list", (*exchange).listTemplates},
		"GET /v2/templates/{template}":                    {"template.describe", (*exchange).describeTemplate},
		"GET /templates/{template}/{part}":                {"template.describe", (*exchange).readTemplate},
		"DELETE /templates/{template}":                    {"template.delete", (*exchange).deleteTemplate},
		"POST /templates/tags":                            {"template.tag", (*exchange).addTags},
		"DELETE /templates/tags":                          {"template.untag", (*exchange).removeTags},
		"POST /v3/templates":                              {"build.create", (*exchange).newBuild},
		"GET /templates/{template}/files/{hash}":          {"build.files", (*exchange).offerUpload},
		"POST /v2/templates/{template}/builds/{build}":    {"build.start", (*exchange).startBuild},
		"GET /templates/{template}/builds/{build}/status": {"build.status", (*exchange).buildStatus},
		"GET /metrics":                                    {"server.metrics", (*exchange).serverMetrics},
		"/":                                               {"unknown", (*exchange).notOffered},
	} {
		s.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { s.control(w, r, route.action, route.serve) })
	}
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w, r, finish := withPatience(w, r, s.patience)
	defer finish()
	if to, isInside := s.addressOf(r); isInside {
		s.serveInside(w, r, to)
	} else if r.URL.Path == "/health" {
		connect.Reply(w, http.StatusOK, map[string]string{"status": "ok"})
	} else {
		s.routes.ServeHTTP(w, r)
	}
}

func (s *server) control(w http.ResponseWriter, r *http.Request, action string, serve func(*exchange) error) {
	x := &exchange{server: s, w: w, r: r, owner: s.keys.ownerOf(r), line: s.begin(action)}
	var err error
	if x.line.Principal = principalOf("key", x.owner); x.owner == "" {
		err = problemf(http.StatusUnauthorized, "the request has no key of this server's in X-API-KEY: set E2B_API_KEY")
	} else {
		err = s.admit(w, r, caller{owner: x.owner}, func(memory *quota.Claim) error {
			x.memory = memory
			return serve(x)
		})
	}
	if err != nil {
		refuse(w, r, err)
	}
	s.finish(x.line, err)
}

// onMember answers for another key's sandbox as for none.
func onMember(serve func(*exchange, *fleet.Member) error) func(*exchange) error {
	return func(x *exchange) error {
		x.line.Session = x.r.PathValue("id")
		m, err := x.fleet.Find(x.r.Context(), x.owner, x.line.Session)
		if err != nil {
			return err
		}
		return serve(x, m)
	}
}

// read refuses a member that the request's type lacks: it might narrow the sandbox. An empty body leaves the defaults.
func read[Request any](x *exchange, request *Request) error {
	tooLong := problemf(http.StatusRequestEntityTooLarge, "the request is longer than %d bytes", maxBodyBytes)
	if x.r.ContentLength > maxBodyBytes {
		return tooLong
	}
	text, err := connect.ReadAll(x.r.Body, maxBodyBytes+1, x.memory)
	switch {
	case quota.IsFull(err):
		return err
	case err != nil:
		return fleet.Refusal("%v", err)
	case len(text) > maxBodyBytes:
		return tooLong
	case len(text) == 0:
		return nil
	}
	return decodeStrictly(text, request)
}

func decodeStrictly[Request any](text []byte, request *Request) error {
	switch err := json.Unmarshal(text, request, json.RejectUnknownMembers(true)); {
	case errors.Is(err, json.ErrUnknownName):
		return fleet.Refusal("this server does not know the option%s", connect.Where(err)[len(", at"):])
	case err != nil:
		return fleet.Refusal("the request is not the JSON that this route takes%s", connect.Where(err))
	default:
		return nil
	}
}

func (x *exchange) noContent() error {
	x.w.WriteHeader(http.StatusNoContent)
	return nil
}

// A problem is an error with a status of its own.
type problem guest.Problem

func (p *problem) Error() string { return p.Message }

func problemf(status int, format string, args ...any) error {
	return &problem{Code: status, Message: fmt.Sprintf(format, args...)}
}

func errNotOffered(what string) error {
	return problemf(http.StatusNotImplemented, "this server does not offer %s", what)
}

func (x *exchange) notOffered() error {
	x.line.Target = x.r.Method + " " + x.r.URL.Path
	return errNotOffered(fmt.Sprintf("%.128q", x.line.Target))
}

func problemOf(err error) *problem {
	if own, ok := errors.AsType[*problem](err); ok {
		return own
	}
	_, isRefusal := errors.AsType[*fleet.RequestError](err)
	excess, isExcess := errors.AsType[*sandbox.ExcessError](err)
	p := &problem{Code: http.StatusInternalServerError, Message: err.Error()}
	switch {
	case isExcess:
		p.Code, p.Message = http.StatusForbidden, p.Message+": that takes its "+cmp.Or(flagOf(excess.Setting), "consent")
	case isRefusal:
		p.Code = http.StatusBadRequest
	case errors.Is(err, fleet.ErrNotFound):
		p.Code = http.StatusNotFound
	case errors.Is(err, fleet.ErrPaused):
		p.Code = http.StatusConflict
	case quota.IsFull(err):
		p.Code = http.StatusTooManyRequests
	case errors.Is(err, sandbox.ErrNoRoom):
		p.Code = http.StatusTooManyRequests
	case sandbox.IsUnavailable(err):
		p.Code = http.StatusServiceUnavailable
	}
	return p
}

func refuse(w http.ResponseWriter, r *http.Request, err error) {
	p := problemOf(err)
	switch p.Code {
	case http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	case http.StatusUnauthorized, http.StatusRequestEntityTooLarge:
		leaveBody(w, r)
	}
	connect.Reply(w, p.Code, p)
}
