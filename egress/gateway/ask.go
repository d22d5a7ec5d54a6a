package gateway

import (
	"context"
	"maps"
	"slices"
	"time"

	"a13n-sandbox/egress/internal/policy"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// How long an answer settles new connections to its host.
const (
	// yesTime lets a tool open the several connections of one job, or try again after its own timeout.
	yesTime   = time.Minute
	noTime    = 5 * time.Minute
	lapseTime = time.Minute
)

const (
	// maxOpenQuestions wait at once, each with up to maxHeld connections.
	maxOpenQuestions = 8
	maxHeld          = 64
	// maxDeclined questions may get no yes within declinedTime. Then nobody is asked until one of them is older.
	maxDeclined  = 16
	declinedTime = 10 * time.Minute
)

// A question is about one host, and is shared by all that waits for it.
// It outlasts them, so that a tool with a short timeout finds the answer when it tries again.
type question struct {
	target policy.Target // that it was first asked for
	// explicit says that it came from Ask, and not from a connection. Its yes also lifts the host's request rules.
	explicit bool
	withdraw context.CancelFunc
	settled  chan struct{}
	held     int
}

type answer struct {
	target   policy.Target
	by       string
	refusal  error // nil for a yes
	lapsed   bool
	explicit bool
	expires  time.Time
}

// asking is under the gateway's lock. Its maps go by name.
type asking struct {
	open     map[string]*question
	answers  map[string]answer
	declined []time.Time
}

func (a *asking) answerFor(name string) (_ answer, ok bool) {
	given, ok := a.answers[name]
	return given, ok && time.Now().Before(given.expires)
}

// checkRoom forgets what is over, and returns a *policy.Denial if one more question would be too many.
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

// hold keeps a connection to an unlisted target waiting. It returns nil if the target is to be decided on again,
// and otherwise why not, which is denial if nobody is asked. The caller has a place in streams, before and after.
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

// await has an approver asked about target until ctx's deadline, and calls wait each time that it has to. It returns nil once target is allowed.
func (g *Gateway) await(ctx context.Context, target policy.Target, explicit bool, reason string, wait func(settled <-chan struct{})) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	// An update, or the answer to a narrower question, can settle a question and leave target undecided.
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

// reviewQuestions drops the questions and answers about hosts on which the policy now has its own word. The caller holds mu.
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
