package cli

import (
	"context"
	"slices"
	"sync"

	"a13n-sandbox/cmd/a13n-sandbox/internal/console"
	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// An approver has the questions about hosts of the sandbox that the user is attached to.
type approver struct {
	box        *sandbox.Sandbox
	connection *sandbox.Connection
}

// Watch implements console.Approver.
func (a approver) Watch(ctx context.Context, report func([]*eipv1.Question)) {
	// A lost connection shows in the program's output too.
	_ = sandbox.FollowQuestions(ctx, a.connection.Device, func(waiting []*eipv1.Question) bool {
		report(slices.DeleteFunc(waiting, func(q *eipv1.Question) bool { return q.GetHost() == nil }))
		return true
	})
}

// Answer implements console.Approver.
func (a approver) Answer(ctx context.Context, question *eipv1.Question, answer sandbox.Answer) error {
	return a.box.Answer(ctx, a.connection, question, answer)
}

// announce tells of each new question on stderr, for a user who has no console, until stop is called.
func (a approver) announce(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		var told []*eipv1.Question
		a.Watch(ctx, func(waiting []*eipv1.Question) {
			for _, q := range waiting {
				if !slices.ContainsFunc(told, func(earlier *eipv1.Question) bool { return earlier.GetId() == q.GetId() }) {
					tell("%s waits for an answer: %s", console.HostOf(q), commandOn("approve", a.box.Name))
				}
			}
			told = waiting
		})
	})
	return func() {
		cancel()
		watching.Wait()
	}
}
