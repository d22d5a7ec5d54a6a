package gateway

import (
	"context"
	"maps"
	"slices"
	"time"

	"a13n-sandbox/egress/internal/policy"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// These say how long an approval, a refusal and an unanswered question apply to new connections to the same host.
const (
	// yesTime lets a tool open the several connections of one job, or try again after its own timeout.
	yesTime   = time.Minute
	noTime    = 5 * time.Minute
	lapseTime = time.Minute
)

const (
	// maxOpenQuestions bounds the questions that wait at once, and maxHeld the connections that wait for each.
	maxOpenQuestions = 8
	maxHeld          = 64
	// maxDeclined bounds the questions that were refused or went unanswered within declinedTime. At the limit no new question is asked.
	maxDeclined  = 16
	declinedTime = 10 * time.Minute
)

// A question is about one host, and is shared by every connection that waits for it.
// It stays open after they close, so that a tool with a short timeout finds the answer when it tries again.
type question struct {
	target policy.Target // that it was first asked for
	// explicit says that it came from Ask, and not from a connection. Approving it also lifts the host's request rules.
	explicit bool
	withdraw context.CancelFunc
	settled  chan struct{}
	held     int
}

type answer struct {
	target   policy.Target
	by       string
	refusal  error // nil if it was approved
	lapsed   bool
	explicit bool
	expires  time.Time
}

// asking holds a gateway's questions and answers, by host name. The gateway's mu guards it.
type asking struct {
	open     map[string]*question
	answers  map[string]answer
	declined []time.Time
}

func (a *asking) answerFor(name string) (_ answer, ok bool) {
	given, ok := a.answers[name]
	return given, ok && time.Now().Before(given.expires)
}

// checkRoom drops what has expired, and returns a *policy.Denial if one more question would be too many.
func (a *asking) checkRoom() error {
	now := time.Now()
	maps.DeleteFunc(a.answers, func(_ string, given answer) bool { return !now.Before(given.expires) })
	a.declined = slices.DeleteFunc(a.declined, func(at time.Time) bool { return now.Sub(at) > declinedTime })
	switch {
	case len(a.open) >= maxOpenQuestions:
		return policy.Deny("not in the allow-list, and %d questions wait already", maxOpenQuestions)
	case len(a.open)+len(a.declined) >= maxDeclined:
		return policy.Deny("not in the allow-list, and too many questions have lately got no yes")
	}
	return nil
}

func (a *asking) close(q *question) {
	delete(a.open, q.target.Name)
	q.withdraw()
	close(q.settled)
}

// hold keeps a connection to an unlisted target waiting for an approver. It returns nil if the caller should decide again, and
// otherwise the refusal, which is denial if nobody is asked. The caller holds a slot in g.streams, which hold frees while it waits.
func (g *Gateway) hold(target policy.Target, denial error) error {
	patience := g.policy.Load().Patience(target)
	if patience == 0 {
		return denial
	}
	ctx, cancel := context.WithTimeout(g.ctx, patience)
	defer cancel()
	return g.await(ctx, target, false, "", func(settled <-chan struct{}) {
		<-g.streams
		select {
		case <-settled:
		case <-ctx.Done():
		}
		g.streams <- struct{}{}
	})
}

// Ask serves egress.ask, for a question that egress.CheckQuestion has returned.
func (g *Gateway) Ask(ctx context.Context, params *eipv1.EgressAskParams) (*eipv1.EgressAskResult, error) {
	asked := params.GetQuestion()
	target := policy.Target{Name: asked.GetHost(), Port: uint16(asked.GetPort())}
	waiting, cancel := context.WithTimeout(ctx, time.Duration(params.GetWaitMs())*time.Millisecond)
	defer cancel()
	denial := g.await(waiting, target, true, asked.GetReason(), func(settled <-chan struct{}) {
		select {
		case <-settled:
		case <-waiting.Done():
		}
	})
	if denial == nil {
		return &eipv1.EgressAskResult{Approved: true}, nil
	}
	return &eipv1.EgressAskResult{Reason: denial.Error()}, ctx.Err()
}

// await asks an approver about target until ctx's deadline. It calls wait to block, without mu. It returns nil once target is allowed.
func (g *Gateway) await(ctx context.Context, target policy.Target, explicit bool, reason string, wait func(settled <-chan struct{})) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	// Loop, since an update or the answer to a narrower question can close a question and leave target undecided.
	for {
		if open, denial := g.isOpen(target, explicit); !open {
			return denial
		}
		q := g.asking.open[target.Name]
		deadline, _ := ctx.Deadline()
		switch given, answered := g.asking.answerFor(target.Name); {
		case answered && given.refusal != nil && (!given.lapsed || !explicit):
			return given.refusal
		case g.ctx.Err() != nil:
			return errClosed()
		case ctx.Err() != nil || !time.Now().Before(deadline):
			return policy.Deny("not approved in time")
		case q == nil:
			if denial := g.asking.checkRoom(); denial != nil {
				return denial
			}
			q = g.pose(target, explicit, reason, deadline)
		case q.held >= maxHeld:
			return policy.Deny("%d connections wait already for an answer about this host", maxHeld)
		}
		q.held++
		g.mu.Unlock()
		wait(q.settled)
		g.mu.Lock()
		q.held--
	}
}

// isOpen reports whether target is for an approver to decide on. If not, denial is nil if it is allowed. The caller holds mu.
func (g *Gateway) isOpen(target policy.Target, explicit bool) (open bool, denial error) {
	permit, denial := g.decide(target)
	switch {
	case !isUnlisted(denial) && (!explicit || permit.Basis != policy.ByRequest):
		return false, denial
	case !explicit:
		return g.policy.Load().Patience(target) > 0, denial
	}
	denial = g.policy.Load().CheckAskable(target)
	return denial == nil, denial
}

// pose starts a question. The caller holds mu.
func (g *Gateway) pose(target policy.Target, explicit bool, reason string, deadline time.Time) *question {
	a := &g.asking
	if a.open == nil {
		a.open, a.answers = map[string]*question{}, map[string]answer{}
	}
	ctx, withdraw := context.WithCancel(g.ctx)
	q := &question{target: target, explicit: explicit, withdraw: withdraw, settled: make(chan struct{})}
	a.open[target.Name] = q
	if a.answers[target.Name].lapsed {
		delete(a.answers, target.Name) // so that connections wait for this one
	}
	g.running.Go(func() {
		by, err := g.daemon.Ask(ctx, &eipv1.HostQuestion{Host: target.Name, Port: uint32(target.Port), Reason: reason}, time.Until(deadline))
		now := time.Now()
		given := answer{target: target, by: by, explicit: explicit, expires: now.Add(yesTime)}
		if err != nil {
			given.refusal, given.expires = &policy.Denial{Reason: err.Error(), Approver: by}, now.Add(noTime)
			if given.lapsed = by == "" && !now.Before(deadline); given.lapsed {
				given.expires = now.Add(lapseTime)
			}
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		if a.open[target.Name] != q {
			return // An update has settled it.
		}
		if a.answers[target.Name] = given; err != nil {
			a.declined = append(a.declined, now)
		}
		a.close(q)
	})
	return q
}

// reviewQuestions drops the questions and answers about hosts that the policy now allows or denies by itself. The caller holds mu.
func (g *Gateway) reviewQuestions() {
	current := g.policy.Load()
	maps.DeleteFunc(g.asking.answers, func(_ string, given answer) bool {
		permit, denial := current.Decide(given.target)
		return !isUnlisted(denial) && permit.Basis != policy.ByRequest
	})
	for _, q := range g.asking.open {
		if open, _ := g.isOpen(q.target, q.explicit); !open {
			g.asking.close(q)
		}
	}
}
