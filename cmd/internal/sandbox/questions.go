package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// pollMs is how long one call waits for news. It has no bearing on how soon they come.
const pollMs = 10 * 60 * 1000

// An Answer settles a question.
type Answer string

// The answers.
const (
	// AnswerOnce covers one call, or the connections to a host that wait and those of the next minute.
	AnswerOnce Answer = "once"
	// AnswerAlways also adds the host to the sandbox's network.
	AnswerAlways Answer = "always"
	AnswerNo     Answer = "no"
)

// FollowQuestions calls report with all that waits, oldest first: at once, and after each change. It returns once report returns false.
// The text in a question comes from inside, and is not safe for a terminal.
func FollowQuestions(ctx context.Context, device *client.Device, report func([]*eipv1.Question) (more bool)) error {
	for seen := uint64(0); ; {
		listed, err := device.ApprovalList(ctx, &eipv1.ApprovalListParams{SeenRevision: seen, WaitMs: pollMs})
		if err != nil {
			return fmt.Errorf("ask what waits: %w", err)
		}
		if listed.GetRevision() != seen && !report(listed.GetQuestions()) {
			return nil
		}
		seen = listed.GetRevision()
	}
}

// AnswerOn settles a question of any daemon, with once or no.
func AnswerOn(ctx context.Context, device *client.Device, question *eipv1.Question, answer Answer) error {
	if answer != AnswerOnce && answer != AnswerNo {
		return errors.New("only a host of a named sandbox can be allowed always: answer once or no")
	}
	_, err := device.ApprovalAnswer(ctx, &eipv1.ApprovalAnswerParams{Id: question.GetId(), Approved: answer == AnswerOnce})
	return err
}

// Answer settles a question that waits behind c. It leaves s as it is.
func (s *Sandbox) Answer(ctx context.Context, c *Connection, question *eipv1.Question, answer Answer) error {
	if answer != AnswerAlways || question.GetHost() == nil {
		return AnswerOn(ctx, c.Device, question, answer)
	}
	// The yes comes first, so that the audit log has its approver. An always counts even if the question has lapsed.
	_ = AnswerOn(ctx, c.Device, question, AnswerOnce)
	own := *s
	return own.Amend(ctx, Amendment{Allow: []string{question.GetHost().GetHost()}})
}

// A Decision is one thing that the gateway has let through or refused since the sandbox started. Its text comes from inside.
type Decision = eipv1.EgressDecision

// Decisions returns the latest ones that have a greater sequence than after, oldest first. With patience it waits for one.
func (c *Connection) Decisions(ctx context.Context, after uint64, patience time.Duration) ([]*Decision, error) {
	params := new(eipv1.EgressDecisionsParams)
	if c.hasRules() {
		params.AfterSequence, params.WaitMs = after, uint64(patience.Milliseconds())
	} else if patience > 0 {
		return nil, fmt.Errorf("the sandbox %q has the daemon of an earlier release, which cannot be followed: give it today's with a checkpoint and a rollback", c.record.Name)
	}
	result, err := c.resident.EgressDecisions(ctx, params)
	return result.GetDecisions(), err
}

// CanAsk reports whether the sandbox can hold a question about a host.
func (c *Connection) CanAsk() bool { return c.HasGateway() && c.hasRules() }
