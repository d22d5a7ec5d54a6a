package session

import (
	"a13n-sandbox/session/internal/confine"
	"a13n-sandbox/session/internal/link/linkpb"
)

// A place is the namespaces and root of a confined primary Session, in which its companions' workers are started.
type place struct {
	// jail is the primary's, without the mounts and the network that its worker has already set up.
	jail    *linkpb.Jail
	handles confine.Handles
}

func (p *place) close() {
	if p != nil {
		p.handles.Close()
	}
}
