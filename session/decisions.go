package session

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// maxDecisions bounds allowed and denied decisions separately, so that allowed traffic cannot push out the denials.
const maxDecisions = 256

// decisions holds a gateway's most recent decisions. The zero value is empty.
type decisions struct {
	mu sync.Mutex
	// Each list is in the order of sequence. Its entries never change.
	allowed, denied []*eipv1.EgressDecision
	sequence        uint64
	// changed is closed by the next decision, and is nil while nobody listens.
	changed chan struct{}
	// ended says why no more will come.
	ended error
}

func (l *decisions) remember(made *eipv1.EgressDecision) {
	d := proto.CloneOf(made)
	l.mu.Lock()
	defer l.mu.Unlock()
	kept := &l.denied
	if d.GetAllowed() {
		kept = &l.allowed
	}
	l.sequence++
	d.Count, d.Sequence = 1, l.sequence
	if i := slices.IndexFunc(*kept, func(old *eipv1.EgressDecision) bool { return repeats(d, old) }); i >= 0 {
		d.Count += (*kept)[i].GetCount()
		*kept = slices.Delete(*kept, i, i+1)
	}
	*kept = append((*kept)[max(0, len(*kept)+1-maxDecisions):], d)
	l.wake()
}

// end makes list fail with why, from now on.
func (l *decisions) end(why error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = why
	l.wake()
}

// wake is called under mu.
func (l *decisions) wake() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// repeats reports whether d is merged into old. Allowed requests under one rule count as the same, or one package install would fill the list.
func repeats(d, old *eipv1.EgressDecision) bool {
	return d.GetHost() == old.GetHost() && d.GetPort() == old.GetPort() && d.GetProtocol() == old.GetProtocol() &&
		d.GetRule() == old.GetRule() && d.GetApprover() == old.GetApprover() && (d.GetAllowed() || d.GetRequest() == old.GetRequest())
}

// list serves egress.decisions.
func (l *decisions) list(ctx context.Context, params *eipv1.EgressDecisionsParams) (*eipv1.EgressDecisionsResult, error) {
	timeout := time.After(time.Duration(params.GetWaitMs()) * time.Millisecond)
	for {
		found, changed, err := l.after(params.GetAfterSequence(), params.GetDeniedOnly())
		if err != nil {
			return nil, err
		}
		if len(found) > 0 || params.GetWaitMs() == 0 {
			return &eipv1.EgressDecisionsResult{Decisions: found}, nil
		}
		select {
		case <-changed:
		case <-timeout:
			return new(eipv1.EgressDecisionsResult), nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (l *decisions) after(sequence uint64, deniedOnly bool) (found []*eipv1.EgressDecision, changed <-chan struct{}, ended error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	found = slices.Clone(l.denied)
	if !deniedOnly {
		found = append(found, l.allowed...)
	}
	found = slices.DeleteFunc(found, func(d *eipv1.EgressDecision) bool { return d.GetSequence() <= sequence })
	slices.SortFunc(found, func(a, b *eipv1.EgressDecision) int { return cmp.Compare(a.GetSequence(), b.GetSequence()) })
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return found, l.changed, l.ended
}
