package session

import (
	"a13n-sandbox/session/internal/confine"
	"a13n-sandbox/session/internal/link/linkpb"
)

// A place is what a companion's worker is started in, if its primary is confined.
type place struct {
	// jail is the primary's, less what its worker has made of the namespaces.
	jail    *linkpb.Jail
	handles confine.Handles
}

func (p *place) close() {
	if p != nil {
		p.handles.Close()
	}
}
