//go:build linux

package interactive

import (
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

func TestOnlyANamedSessionIsFound(t *testing.T) {
	t.Parallel()
	ctx, d := harness.Context(t), harness.Start(t, harness.Config{Extensions: true})
	withName := client.SessionOptions{Configuration: &eipv1.SessionConfiguration{Name: "mine"}}
	find := func() (string, eipv1.ErrorType_Enum) {
		found, err := d.SessionFind(ctx, &eipv1.SessionFindParams{Name: "mine"})
		return found.GetSession().GetSessionId(), wire.TypeOf(err)
	}
	d.Open(t)
	_, failure := find()
	require.Equal(t, eipv1.ErrorType_NOT_FOUND_OR_DENIED, failure)

	for range 2 { // since its name is free once a Session has closed
		session, err := d.OpenSession(ctx, withName)
		require.NoError(t, err)
		_, err = d.OpenSession(ctx, withName)
		require.Equal(t, eipv1.ErrorType_CONFLICT, wire.TypeOf(err))
		id, _ := find()
		require.Equal(t, session.Descriptor().GetSessionId(), id)
		require.NoError(t, session.Close(ctx))
	}
}

func TestATakenNameIsAConflictEvenWithNoRoom(t *testing.T) {
	t.Parallel()
	ctx, d := harness.Context(t), harness.Start(t, harness.Config{Extensions: true, Limits: harness.Limits{"max_sessions": 1}})
	withName := client.SessionOptions{Configuration: &eipv1.SessionConfiguration{Name: "mine"}}
	_, err := d.OpenSession(ctx, withName)
	require.NoError(t, err)
	_, err = d.OpenSession(ctx, withName)
	require.Equal(t, eipv1.ErrorType_CONFLICT, wire.TypeOf(err))
}

func TestAKeptBackgroundLastsAsLongAsItsSession(t *testing.T) {
	t.Parallel()
	s, kept, timedOut := harness.Open(t, harness.Config{Extensions: true}), harness.NewNap(), harness.NewNap()
	request := harness.Sh(string(kept) + " &")
	request.KeepBackground = true
	require.Equal(t, eipv1.Phase_EXITED, s.Exec(t, request).GetStatus().GetPhase())
	kept.Await(t, 1)

	request = harness.Sh(string(timedOut) + " & wait")
	request.KeepBackground, request.Limits = true, &eipv1.CommandLimits{WallTimeMs: new(uint64(200))}
	require.Equal(t, eipv1.Phase_TIMED_OUT, s.Exec(t, request).GetStatus().GetPhase())
	require.Zero(t, timedOut.Count())
	require.Equal(t, 1, kept.Count())

	stubborn := harness.NewNap()
	request = harness.Sh("(trap '' TERM; exec " + string(stubborn) + ") & wait")
	request.KeepBackground = true
	process, err := s.Start(s.Ctx, request, client.Streams{})
	require.NoError(t, err)
	stubborn.Await(t, 1)
	require.NoError(t, process.Signal(s.Ctx, eipv1.Signal_TERMINATE))
	_, err = process.Wait()
	require.NoError(t, err)
	require.Zero(t, stubborn.Count())

	require.NoError(t, s.Close(s.Ctx))
	require.Zero(t, kept.Count())
}

func TestAHostChoosesNoAccountUnlessTheDaemonAllowsIt(t *testing.T) {
	t.Parallel()
	ctx, d := harness.Context(t), harness.Start(t, harness.Config{Extensions: true})
	_, err := d.OpenSession(ctx, client.SessionOptions{Configuration: &eipv1.SessionConfiguration{Name: "mine"}})
	require.NoError(t, err)
	require.NotContains(t, d.Descriptor().GetAvailableMethods(), "session.as_user")
	_, err = d.SessionAsUser(ctx, &eipv1.SessionAsUserParams{Name: "mine", User: "root"})
	require.Equal(t, eipv1.ErrorType_UNSUPPORTED, wire.TypeOf(err))
	require.ErrorContains(t, err, "ALLOW_ANY_USER")

	ordinary := harness.Prepare(t, harness.Config{Ordinary: true, Env: []string{"A13N_ENVD_ALLOW_ANY_USER=true"}})
	require.Error(t, ordinary.Cmd.Run())
	require.Contains(t, ordinary.Log.String(), "only root")
}
