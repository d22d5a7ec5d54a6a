package apiserver

import (
	"net/http"

	"a13n-sandbox/cmd/internal/quota"
)

const (
	maxSandboxRequests = 512
	// maxHeldBytes is the memory that all requests may hold for their messages, listings and queued events.
	maxHeldBytes        = 1 << 30
	maxSandboxHeldBytes = 256 << 20
)

// A caller is whom a request counts against.
type caller struct {
	owner string
	// sandbox is empty for a request about the life cycle.
	sandbox string
	// isPublic says that it has no token, and needs none.
	isPublic bool
}

// requestBounds leave a key room to kill its sandboxes whatever those do, and a token room beside the public ports.
func (s *server) requestBounds(c caller) []quota.Bound {
	var bounds []quota.Bound
	add := func(holder quota.Holder, name string, most int) int {
		bounds = append(bounds, quota.Bound{Holder: holder, Name: name, Most: max(1, most), Unit: "requests under way"})
		return most
	}
	most := add(quota.Key, c.owner, s.fleet.Share.Of(add(quota.Server, "", s.maxRequests)))
	if c.sandbox != "" {
		most = add(quota.Sandbox, c.sandbox, min(maxSandboxRequests, add(quota.Traffic, c.owner, most-most/8)/2))
	}
	if c.isPublic {
		add(quota.Public, c.sandbox, most/2)
	}
	return bounds
}

// memoryBounds give a key at least twice what one sandbox can take.
func (s *server) memoryBounds(c caller) []quota.Bound {
	const unit = "bytes of messages, listings and events"
	bounds := []quota.Bound{
		{Holder: quota.Server, Most: maxHeldBytes, Unit: unit},
		{Holder: quota.Key, Name: c.owner, Most: max(2*maxSandboxHeldBytes, s.fleet.Share.Of(maxHeldBytes>>20)<<20), Unit: unit},
	}
	if c.sandbox != "" {
		bounds = append(bounds, quota.Bound{Holder: quota.Sandbox, Name: c.sandbox, Most: maxSandboxHeldBytes, Unit: unit})
	}
	return bounds
}

// admit runs serve, with a Claim for its memory, unless the caller has too many requests under way.
func (s *server) admit(w http.ResponseWriter, r *http.Request, c caller, serve func(memory *quota.Claim) error) error {
	request, memory := s.ledger.Claim(s.requestBounds(c)...), s.ledger.Claim(s.memoryBounds(c)...)
	if err := request.Take(1); err != nil {
		leaveBody(w, r)
		return err
	}
	defer request.Release()
	defer memory.Release()
	defer s.idle.markBusy(r, !c.isPublic)()
	return serve(memory)
}

// leaveBody comes before an answer that must not wait for the rest of the request.
func leaveBody(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		w.Header().Set("Connection", "close")
	}
}
