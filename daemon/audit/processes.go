package audit

import (
	"cmp"
	"sync"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// maxProcesses bounds the handles that are remembered. Past that an end may be recorded twice, but is never missed.
const maxProcesses = 4096

// Processes finds the ends of one Session's background commands in the answers
// that its Host gets. The zero value is ready.
type Processes struct {
	mu      sync.Mutex
	known   map[string]*process
	handles []string // oldest first
}

type process struct {
	program string
	ended   bool
}

// Ended returns a Record for each command's end that this answer is the first to show. The caller fills in the principal and the Session.
func (p *Processes) Ended(params, result proto.Message, err error) (ends []Record) {
	var program string
	if start, ok := params.(*eipv1.ProcessStartParams); ok {
		program = shorten(programOf(start.GetRequest().GetCommand()), maxOutcomeBytes)
	}
	see := func(handle string, status *eipv1.ProcessStatus) {
		if handle == "" {
			return
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		seen := p.find(handle)
		seen.program = cmp.Or(seen.program, program)
		if !seen.ended && status.GetTerminationReason() != eipv1.TerminationReason_UNSPECIFIED {
			seen.ended = true
			ends = append(ends, Record{Action: "process.end", Target: as(seen.program, handle), Result: Allowed, Outcome: endOf(status)})
		}
	}
	switch result := result.(type) {
	case interface{ GetProcess() *eipv1.ProcessInfo }:
		see(result.GetProcess().GetHandle(), result.GetProcess().GetStatus())
	case *eipv1.ProcessListResult:
		for _, summary := range result.GetProcesses() {
			see(summary.GetHandle(), summary.GetStatus())
		}
	}
	left := wire.AsError(err).GetData().GetProcess()
	see(left.GetHandle(), left.GetStatus())
	return ends
}

func (p *Processes) find(handle string) *process {
	if p.known == nil {
		p.known = map[string]*process{}
	}
	if p.known[handle] == nil {
		if len(p.handles) == maxProcesses {
			delete(p.known, p.handles[0])
			p.handles = p.handles[1:]
		}
		p.known[handle], p.handles = new(process), append(p.handles, handle)
	}
	return p.known[handle]
}
