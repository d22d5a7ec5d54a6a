package drivertest

import (
	"context"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
)

// A command acts on a sandbox that it has looked up for itself.
type command func(context.Context, *sandbox.Sandbox) error

func rollingBack(ctx context.Context, s *sandbox.Sandbox) error { return s.Rollback(ctx, "saved") }

func resetting(furnish sandbox.Furnish) command {
	return func(ctx context.Context, s *sandbox.Sandbox) error { return s.Reset(ctx, "", furnish) }
}

func saving(ctx context.Context, s *sandbox.Sandbox) error {
	_, err := s.Checkpoint(ctx, "new", 0)
	return err
}

func deleting(ctx context.Context, s *sandbox.Sandbox) error { return s.Delete(ctx) }

func races(u user) {
	const gone = "any more"
	for _, race := range []struct {
		name          string
		first, second command
		// Each is part of an error, or empty for success.
		firstSays, secondSays string
		state                 string
	}{
		{"TwoRollbacks", rollingBack, rollingBack, "", "", "saved saved [saved]"},
		{"TwoCheckpointsWithOneTag", saving, saving, "", "choose another tag", "later later [saved new]"},
		{"ADeleteDuringAReset", resetting(nil), deleting, "", "", absent},
		{"AResetDuringADelete", deleting, resetting(nil), "", gone, absent},
		{"ARollbackDuringAResetThatFails", resetting(failHalfway), rollingBack, "is as it was", "", "saved saved [saved]"},
		{"AResetThatFailsDuringARollback", rollingBack, resetting(failHalfway), "", "is as it was", "saved saved [saved]"},
		{"ADeleteDuringACheckpoint", saving, deleting, "", "", absent},
	} {
		u.run(race.name, func(u user) {
			one, other := u.createWorked(), u.find(u.name)
			firstErr, secondErr := u.overlap(
				func(ctx context.Context) error { return race.first(ctx, one) },
				func(ctx context.Context) error { return race.second(ctx, other) })
			u.requireSays(firstErr, race.firstSays)
			u.requireSays(secondErr, race.secondSays)
			require.Equal(u.t, race.state, u.state(u.name))
			if race.state != absent {
				require.Len(u.t, u.subject.Running(u.t), 1)
			}
		})
	}
	u.run("TwoCreatesOfOneName", twoCreatesOfOneName)
}

func twoCreatesOfOneName(u user) {
	creating := func(word string) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := create(ctx, u.manager, u.name, offline(u.image), func(ctx context.Context, session *client.Session) error {
				assert.Empty(u.t, u.listed(), "an unfinished sandbox is neither listed nor swept up")
				return marking(word)(ctx, session)
			})
			return err
		}
	}
	firstErr, secondErr := u.overlap(creating("first"), creating("second"))
	require.NoError(u.t, firstErr)
	require.ErrorContains(u.t, secondErr, "exists")
	require.Equal(u.t, "first first []", u.state(u.name))
}

// overlap starts second once first has changed something, and lets first go on only when second waits for it.
func (u user) overlap(first, second func(context.Context) error) (firstErr, secondErr error) {
	waits, ended := make(chan struct{}), make(chan struct{})
	hasWaited := false
	interpose := sync.OnceFunc(func() {
		go func() {
			defer close(ended)
			announce := sync.OnceFunc(func() { close(waits) })
			secondErr = second(sandbox.Observe(u.t.Context(), sandbox.Observer{Wait: func(string) { announce() }}))
		}()
		select {
		case <-waits:
			hasWaited = true
		case <-ended:
		}
	})
	firstErr = first(sandbox.Observe(u.t.Context(), sandbox.Observer{Step: func(string) { interpose() }}))
	require.True(u.t, hasWaited, "the second change has not waited for the first, which ended with %v", firstErr)
	u.await("the second change has ended", ended)
	return firstErr, secondErr
}

func (u user) requireSays(err error, words string) {
	u.t.Helper()
	if words == "" {
		require.NoError(u.t, err)
	} else {
		require.ErrorContains(u.t, err, words)
	}
}
