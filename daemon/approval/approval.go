// Package approval holds the questions that wait for a person's approval.
package approval

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// maxQuestions bounds the questions that wait for one Session. A person could not review more.
const maxQuestions = 16

// These are the errors of Ask for a question that was not approved.
var (
	ErrRefused    = errors.New("refused by an approver")
	ErrUnanswered = errors.New("not approved in time")
	ErrTooMany    = fmt.Errorf("%d questions wait already", maxQuestions)
)

// A Queue is safe for concurrent use. Its zero value is empty.
type Queue struct {
	mu      sync.Mutex
	waiting []*waiter
	changes uint64
	// changed is closed by the next change, and is nil while nobody listens.
	changed chan struct{}
}

type waiter struct {
	question *eipv1.Question
	answer   chan answer
}

type answer struct {
	approved bool
	by       string
}

// Ask takes over question, and waits for its answer. It returns who answered, and no error for a yes.
func (q *Queue) Ask(ctx context.Context, question *eipv1.Question, patience time.Duration) (by string, _ error) {
	now := time.Now()
	question.Id, question.Asked, question.Deadline = strings.ToLower(rand.Text()[:10]), timestamppb.New(now), timestamppb.New(now.Add(patience))
	w := &waiter{question, make(chan answer, 1)}
	if !q.add(w) {
		return "", ErrTooMany
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, ErrUnanswered)
	defer cancel()
	var given answer
	select {
	case given = <-w.answer:
	case <-ctx.Done():
		if q.take(question.GetId()) != nil {
			return "", context.Cause(ctx)
		}
		given = <-w.answer // Answer took the question first and reports success, so its answer counts
	}
	if !given.approved {
		return given.by, ErrRefused
	}
	return given.by, nil
}

// Answer settles the question with that ID, unless check, which sees it first, fails.
func (q *Queue) Answer(id string, approved bool, by string, check func(*eipv1.Question) error) error {
	questions, _, _ := q.snapshot()
	if i := slices.IndexFunc(questions, func(question *eipv1.Question) bool { return question.GetId() == id }); i >= 0 {
		if err := check(questions[i]); err != nil {
			return err
		}
		if w := q.take(id); w != nil {
			w.answer <- answer{approved, by}
			return nil
		}
	}
	return wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "no question %.32q waits: it has been answered, or its time has passed", id)
}

// List returns the waiting questions, oldest first, once the revision differs from seen or ctx has ended.
// The caller must not change a question.
func (q *Queue) List(ctx context.Context, seen uint64) (_ []*eipv1.Question, revision uint64) {
	questions, revision, changed := q.snapshot()
	if revision == seen {
		select {
		case <-changed:
			questions, revision, _ = q.snapshot()
		case <-ctx.Done():
		}
	}
	return questions, revision
}

func (q *Queue) snapshot() (questions []*eipv1.Question, revision uint64, changed <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, w := range q.waiting {
		questions = append(questions, w.question)
	}
	if q.changed == nil {
		q.changed = make(chan struct{})
	}
	return questions, q.changes + 1, q.changed
}

func (q *Queue) add(w *waiter) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	count := 0
	for _, other := range q.waiting {
		if other.question.GetSessionId() == w.question.GetSessionId() {
			count++
		}
	}
	if count >= maxQuestions {
		return false
	}
	q.waiting = append(q.waiting, w)
	q.noteChange()
	return true
}

// take removes and returns a question's waiter, or nil if it has been removed already.
func (q *Queue) take(id string) *waiter {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.IndexFunc(q.waiting, func(w *waiter) bool { return w.question.GetId() == id })
	if i < 0 {
		return nil
	}
	w := q.waiting[i]
	q.waiting = slices.Delete(q.waiting, i, i+1)
	q.noteChange()
	return w
}

func (q *Queue) noteChange() {
	if q.changes++; q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}
