package appserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/usertext"
)

// A question has either a Host or a Method.
type question struct {
	ID       string    `json:"id"`
	Deadline time.Time `json:"deadline"`
	Host     string    `json:"host,omitempty"`
	Port     uint32    `json:"port,omitzero"`
	Reason   string    `json:"reason,omitempty"`
	Method   string    `json:"method,omitempty"`
	Params   string    `json:"params,omitempty"`
}

func questionOf(q *eipv1.Question) question {
	host, call := q.GetHost(), q.GetCall()
	return question{q.GetId(), q.GetDeadline().AsTime(), host.GetHost(), host.GetPort(), host.GetReason(), call.GetMethod(), call.GetParams()}
}

// questions returns none from a daemon that cannot ask.
func (l *link) questions(ctx context.Context) []*eipv1.Question {
	listed, _ := l.Device.ApprovalList(ctx, new(eipv1.ApprovalListParams))
	return listed.GetQuestions()
}

type answerParams struct {
	target
	Question string         `json:"question"`
	Answer   sandbox.Answer `json:"answer"`
}

func (*server) answer(ctx context.Context, in inside, p answerParams) (none, error) {
	waiting := in.questions(ctx)
	i := slices.IndexFunc(waiting, func(q *eipv1.Question) bool { return q.GetId() == p.Question })
	if i < 0 {
		return none{}, errors.New("that question no longer waits")
	}
	return none{}, in.box.Answer(ctx, in.Connection, waiting[i], p.Answer)
}

type decision struct {
	Time    time.Time `json:"time"`
	Allowed bool      `json:"allowed"`
	Count   uint64    `json:"count"`
	Host    string    `json:"host"`
	// Detail has the protocol, the port and the request.
	Detail string `json:"detail"`
	Rule   string `json:"rule"`
	// CanAllow says that to allow the whole Host is the remedy for a denial.
	CanAllow bool `json:"canAllow,omitzero"`
}

func (in inside) decisionOf(d *sandbox.Decision) decision {
	detail := strings.ToLower(d.GetProtocol().String())
	if d.GetPort() != 0 {
		detail = fmt.Sprint(detail, " ", d.GetPort())
	}
	return decision{
		Time: d.GetTime().AsTime(), Allowed: d.GetAllowed(), Count: max(d.GetCount(), 1), Host: d.GetHost(),
		Detail: strings.TrimSpace(detail + " " + d.GetRequest()), Rule: d.GetRule(),
		CanAllow: strings.HasPrefix(netpolicy.Remedy(d, ""), "--allow-host ") && !in.box.HasRuledOn(d),
	}
}

type decisionList struct {
	// HasGateway is false if nothing records decisions.
	HasGateway bool `json:"hasGateway"`
	// Decisions has the latest first.
	Decisions []decision `json:"decisions"`
}

func (*server) decisions(ctx context.Context, in inside, _ target) (decisionList, error) {
	if !in.HasGateway() {
		return decisionList{}, nil
	}
	made, err := in.Decisions(ctx, 0, 0)
	slices.Reverse(made)
	return decisionList{true, each(made, in.decisionOf)}, err
}

// amendParams have lists of hosts and sets. They can name no secret, no private host and no port of this machine.
type amendParams struct {
	target
	Allow      string `json:"allow"`
	Deny       string `json:"deny"`
	MayRestart bool   `json:"mayRestart"`
}

func splitHosts(list string) []string { return usertext.Split(strings.Join(strings.Fields(list), ",")) }

func (s *server) amend(ctx context.Context, box *sandbox.Sandbox, p amendParams) (none, error) {
	if p.MayRestart {
		defer s.links.drop(box.ID)
	}
	return none{}, box.Amend(ctx, sandbox.Amendment{Allow: splitHosts(p.Allow), Deny: splitHosts(p.Deny), MayRestart: p.MayRestart})
}
