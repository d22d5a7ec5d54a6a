package approval

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func TestOneSessionCannotFillTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			q      Queue
			asking sync.WaitGroup
		)
		ask := func(session string) error {
			_, err := q.Ask(context.Background(), &eipv1.Question{SessionId: session}, time.Minute)
			return err
		}
		for range maxQuestions {
			asking.Go(func() { assert.ErrorIs(t, ask("noisy"), ErrUnanswered) })
		}
		synctest.Wait()
		require.ErrorIs(t, ask("noisy"), ErrTooMany)
		require.ErrorIs(t, ask("quiet"), ErrUnanswered)
		asking.Wait()
		left, _ := q.List(t.Context(), 0)
		assert.Empty(t, left)
	})
}

func TestAnApproverIsShownNoSecret(t *testing.T) {
	shown, err := Show(&eipv1.EgressUpdateParams{ExpectedRevision: 1, SetSecrets: []*eipv1.EgressSecret{{Env: "TOKEN", Value: "hunter2", InjectHosts: []string{"a.test"}}}})
	require.NoError(t, err)
	assert.NotContains(t, shown, "hunter2")
	assert.Contains(t, shown, "a.test")
}

func TestALongFileIsShownByItsSum(t *testing.T) {
	params := &eipv1.FileWriteTextParams{Context: &eipv1.CallContext{OperationId: "op-1"}, Path: "/a", Mode: eipv1.WriteMode_CREATE, Text: strings.Repeat("x", 1<<20)}
	shown, err := Show(params)
	require.NoError(t, err)
	assert.Contains(t, shown, "1048576 bytes, SHA-256 8f990ba0b577b51c")
	assert.NotContains(t, shown, "op-1")
	assert.Len(t, params.GetText(), 1<<20)
}
