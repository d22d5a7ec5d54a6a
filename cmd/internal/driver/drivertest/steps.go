package drivertest

import (
	"context"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// copyOf is the Furnish of a project whose base is word.
func (u user) copyOf(word string) sandbox.Furnish {
	return func(ctx context.Context, session *client.Session) error {
		if err := marking(word)(ctx, session); err != nil {
			return err
		}
		return u.manager.KeepSteps(ctx, session, sandbox.StepSettings{Base: word})
	}
}

// steps tells the label of each, with its checkpoints, and a star on the current one.
func (u user) steps(s *sandbox.Sandbox) string {
	u.t.Helper()
	log, err := s.Steps(u.t.Context())
	require.NoError(u.t, err)
	var labels []string
	for _, step := range log.Steps {
		label := strings.Join(append([]string{step.Label}, step.Checkpoints...), "@")
		if step.Number == log.Current {
			label += "*"
		}
		labels = append(labels, label)
	}
	return strings.Join(labels, ", ")
}

// rebase gives the current step a new base, unless that is empty, and returns the one that it then has.
func (u user) rebase(s *sandbox.Sandbox, base string) string {
	u.t.Helper()
	connection := u.connect(s, sandbox.Use{})
	defer connection.Close()
	recorded, err := connection.Session.HistoryRecord(u.t.Context(), &eipv1.HistoryRecordParams{Cause: eipv1.StepCause_MERGE, Label: "merge", Base: base})
	require.NoError(u.t, err)
	return recorded.GetCurrent().GetBase()
}

// toolCall is what an agent does: it writes word to the marks, and runs its hook.
func toolCall(word string) string {
	return fmt.Sprintf(`for mark in %s; do echo -n '%s ' >$mark; done; /run/a13n-envd/step --label %[2]s`, strings.Join(marks(), " "), word)
}

func stepsLastAsLongAsTheSandbox(u user) {
	t, ctx := u.t, u.t.Context()
	// In a container, only a network policy keeps root from the daemon's files.
	s := u.create(sandbox.Spec{Image: u.image, AllowHosts: []string{"api.test"}, Project: "/one"}, u.copyOf("one"))
	u.sh(s, toolCall("two"))
	// find fails if an entry vanishes under it, as the machine's cgroups and devices do.
	require.Empty(t, u.sh(s, "find / -name proc -prune -o -path /sys -prune -o -name journal -print"), "root cannot reach the history")
	require.NoError(t, s.Stop(ctx))
	u.checkpoint(s, "saved")
	require.Equal(t, sandbox.Stopped, u.find(u.name).State)
	for path, content := range u.exported(s) {
		require.False(t, strings.HasPrefix(content, "a13n-history"), "%s is exported", path)
	}

	u.rebase(s, "merged")
	u.sh(s, toolCall("three")+"; "+startSleeper)
	_, err := s.Undo(ctx, sandbox.UndoOptions{})
	require.NoError(t, err)
	undone := map[bool]string{true: "two two 1\n", false: "two three 1\n"}[u.subject.StepsCoverRoot || u.subject.SavesOnlyWorkspace]
	require.Equal(t, undone, u.sh(s, "cat mark "+otherMark()+"; "+countSleepers))
	_, err = s.Redo(ctx, false)
	require.NoError(t, err)

	require.NoError(t, s.Rollback(ctx, "saved"))
	const rolledBack = "the start, two@saved, merge, three, rollback saved*"
	require.Equal(t, rolledBack, u.steps(s))
	require.Equal(t, "one", u.rebase(s, ""))
	move, err := s.Undo(ctx, sandbox.UndoOptions{})
	require.NoError(t, err)
	require.True(t, move.OfRollback)
	require.Equal(t, "three three [saved]", u.state(u.name), "all is back, on any driver")
	require.Equal(t, "merged", u.rebase(s, ""))
	_, err = s.Redo(ctx, false)
	require.NoError(t, err)
	require.Equal(t, rolledBack, u.steps(s))

	twin, err := s.Fork(ctx, u.twin)
	require.NoError(t, err)
	require.NoError(t, s.Reset(ctx, "/other", u.copyOf("other")))
	require.Equal(t, "the start*", u.steps(s))
	require.Equal(t, "the start, two, merge, three, rollback saved@fork*", u.steps(twin))
	_, err = twin.Undo(ctx, sandbox.UndoOptions{To: new(uint64(0))})
	require.NoError(t, err)
	require.Equal(t, "one ", u.sh(twin, "cat mark"), "a fork has the contents too")

	require.NoError(t, s.Rollback(ctx, "saved"))
	require.Equal(t, "/one one"+sandbox.NotAtBase, u.find(u.name).Project+" "+u.rebase(s, ""), "a checkpoint has its project and base through a reset")
}
