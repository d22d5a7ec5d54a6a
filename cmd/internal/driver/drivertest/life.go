package drivertest

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	startSleeper  = "sleep 1000000 >/dev/null 2>&1 & until pidof sleep >/dev/null; do :; done"
	countSleepers = "pidof sleep | wc -w"
)

func aLifeFromCreateToDelete(u user) {
	t, ctx := u.t, u.t.Context()
	spec := offline(u.image)
	spec.Labels = map[string]string{"team": `a=b, "c"`, "marked": ""}
	s := u.create(spec, marking("first"))
	id := s.ID
	_, err := create(ctx, u.manager, u.name, spec, nil)
	require.ErrorContains(t, err, "exists")

	const tag = `-v1 "good"`
	u.sh(s, startSleeper)
	require.Equal(t, tag, u.checkpoint(s, tag))
	require.Equal(t, "1\n", u.sh(s, countSleepers), "a checkpoint ends no process")

	before := u.connect(s, sandbox.Use{})
	defer before.Close()
	u.sh(s, "touch /added; rm -r "+otherMark()+" /etc/passwd /workspace/* /home /bin")
	require.ErrorContains(t, s.Rollback(ctx, "2"), `only "-v1 \"good\""`)
	require.NoError(t, s.Rollback(ctx, tag))
	u.await("a rollback has ended the old connections", before.Lost)
	require.Equal(t, "first first 0\n", u.sh(s, "test ! -e /added; test -d /home/app; cat "+otherMark()+" mark; "+countSleepers))

	u.mark(s, "second")
	twin, err := s.Fork(ctx, u.twin)
	require.NoError(t, err)
	require.NotEqual(t, id, twin.ID)
	u.sh(twin, "echo -n 'own ' >mark")
	files := u.exported(s)
	require.Equal(t, "second second ", files[marks()[0]]+files[marks()[1]])
	require.NotEmpty(t, files["/etc/passwd"], "the image's files are exported too")

	require.NoError(t, s.Reset(ctx, "", nil))
	require.Equal(t, "1", u.checkpoint(s, ""))
	require.Equal(t, "["+tag+" 1]", u.state(u.name), "a reset keeps only the checkpoints")

	listed := u.listed()
	require.Len(t, listed, 2)
	require.Equal(t, id, listed[0].ID)
	for _, each := range listed {
		require.Equal(t, sandbox.Running, each.State)
		require.Equal(t, u.image, each.Image)
		require.Equal(t, spec.Labels, each.Labels)
		require.Equal(t, u.subject.SavesOnlyWorkspace, each.SavesOnlyWorkspace)
	}
	require.NotEmpty(t, u.subject.Running(t))
	require.NotEmpty(t, u.subject.Stored(t))

	require.NoError(t, s.Delete(ctx))
	require.Equal(t, absent, u.state(u.name))
	require.Equal(t, "own second [fork]", u.state(u.twin), "a fork outlives its original")
}

var errFurnishing = errors.New("the furnishing has failed")

func failHalfway(ctx context.Context, session *client.Session) error {
	return errors.Join(marking("half")(ctx, session), errFurnishing)
}

func aFailedChangeLeavesTheSandboxAsItWas(u user) {
	t := u.t
	_, err := create(t.Context(), u.manager, u.name, offline(u.image), failHalfway)
	require.ErrorIs(t, err, errFurnishing)
	require.Empty(t, u.subject.Running(t))
	require.Empty(t, u.subject.Stored(t))

	s := u.createWorked()
	require.NoError(t, s.Rollback(t.Context(), "saved"))
	_, err = s.Undo(t.Context(), sandbox.UndoOptions{})
	require.NoError(t, err)
	u.sh(s, startSleeper)
	require.ErrorIs(t, s.Reset(t.Context(), "", failHalfway), errFurnishing)

	interrupted := func() context.Context {
		ctx, cancel := context.WithCancel(t.Context())
		t.Cleanup(cancel)
		return sandbox.Observe(ctx, sandbox.Observer{Step: func(step string) {
			if step == "prepared" {
				cancel()
			}
		}})
	}
	require.ErrorContains(t, s.Rollback(interrupted(), "saved"), "is as it was")
	_, err = s.Redo(interrupted(), false)
	require.ErrorContains(t, err, "is as it was")
	require.Len(t, u.subject.Running(t), 1)
	_, err = s.Fork(interrupted(), u.twin)
	require.ErrorIs(t, err, context.Canceled)

	require.Equal(t, worked, u.state(u.name))
	require.Equal(t, absent, u.state(u.twin))
	require.Equal(t, "1\n", u.sh(s, countSleepers))
	_, err = s.Redo(t.Context(), false)
	require.NoError(t, err)
	require.Equal(t, "saved saved [saved]", u.state(u.name), "its former files are whole too")
}

func aStoppedSandboxStartsOnUse(u user) {
	t, ctx := u.t, u.t.Context()
	s := u.create(offline(u.image), marking("kept"))
	u.sh(s, startSleeper)
	stale := u.find(u.name)
	require.NoError(t, s.Stop(ctx))
	require.Empty(t, u.subject.Running(t))

	// None of these starts it.
	require.NoError(t, s.Stop(ctx))
	u.checkpoint(s, "stopped")
	require.Equal(t, "kept ", u.exported(s)[marks()[0]])
	require.Equal(t, sandbox.Stopped, u.find(u.name).State)

	clients := []*sandbox.Sandbox{stale, u.find(u.name), u.find(u.name)}
	sessions := make([]string, len(clients))
	var connecting sync.WaitGroup
	for i, each := range clients {
		connecting.Go(func() {
			if connection, err := each.Connect(ctx, sandbox.Use{}); assert.NoError(t, err) {
				sessions[i] = connection.Session.Descriptor().GetSessionId()
				connection.Close()
			}
		})
	}
	connecting.Wait()
	require.Equal(t, []string{sessions[0], sessions[0], sessions[0]}, sessions, "all clients share one Session")
	require.Equal(t, sandbox.Running, u.find(u.name).State)
	require.Equal(t, "kept kept 0\n", u.sh(s, "cat mark "+otherMark()+"; "+countSleepers))
}

func aSandboxForOneCommandEndsWithItsMaker(u user) {
	t := u.t
	require.NoError(t, changes["once"](t.Context(), u.manager, u.order("once")))
	require.Empty(t, u.subject.Running(t))
	require.Empty(t, u.subject.Stored(t))

	// No Manager is called, so nothing sweeps.
	order := u.order("once")
	order.KillAtStep = "wrote " + marks()[0]
	step, err := spawn(order)
	require.NoError(t, err)
	require.Equal(t, order.KillAtStep, step)
	u.awaitNoneRunning()
}

func aSandboxExpiresWithoutItsMaker(u user) {
	t, ctx := u.t, u.t.Context()
	u.create(offline(u.image), nil) // so that the image is cached
	u.deleteAll()

	// On a busy machine it may expire before it can be reached.
	order := u.order("create")
	var connection *sandbox.Connection
	for ttl := time.Second; connection == nil; ttl *= 2 {
		order.Spec.Expires = time.Now().Add(ttl)
		_, err := spawn(order)
		var s *sandbox.Sandbox
		if err == nil {
			s, err = u.manager.Find(ctx, u.name)
		}
		if err == nil {
			connection, err = s.Connect(ctx, sandbox.Use{})
		}
		if time.Now().Before(order.Spec.Expires) {
			require.NoError(t, err)
		}
		require.Less(t, ttl, patience, err)
	}
	defer connection.Close()

	// No Manager is called meanwhile.
	u.await("it has expired", connection.Lost)
	require.False(t, time.Now().Before(order.Spec.Expires))
	u.awaitNoneRunning()
	require.Equal(t, absent, u.state(u.name))
	require.Empty(t, u.subject.Stored(t))
}

func onlyACommandNeedsASecret(u user) {
	const variable, value = "DRIVERTEST_TOKEN", "the-real-value"
	t, ctx := u.t, u.t.Context()
	t.Setenv(variable, value)
	s := u.create(sandbox.Spec{Image: u.image, Secrets: []sandbox.Secret{{Name: variable, Hosts: []string{"api.test"}}}}, nil)
	placeholder := u.sh(s, "env >env.txt; echo $"+variable)
	require.Contains(t, placeholder, "a13n_")
	u.checkpoint(s, "saved")
	for path, content := range u.exported(s) {
		require.NotContains(t, content, value, path)
	}

	require.NoError(t, os.Unsetenv(variable))
	require.NoError(t, s.Rollback(ctx, "saved"))
	require.NoError(t, s.Stop(ctx))
	forFiles := u.connect(s, sandbox.Use{})
	defer forFiles.Close()
	_, err := forFiles.Session.FileList(ctx, &eipv1.FileListParams{Path: sandbox.Workspace})
	require.NoError(t, err)
	_, err = s.Connect(ctx, sandbox.Use{Commands: true})
	require.ErrorContains(t, err, "set "+variable)

	t.Setenv(variable, value)
	require.Equal(t, placeholder, u.sh(s, "echo $"+variable))
}
