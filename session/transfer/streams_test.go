package transfer

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/internal/quota"
)

// stoppable tells of the work that was aborted.
type stoppable struct {
	Files
	aborted chan string
}

func (s stoppable) FinishStream(handle string, abort bool) error {
	if abort {
		s.aborted <- handle
	}
	return nil
}

func newStreamTable() (tb *Table, aborted chan string) {
	aborted = make(chan string, 1)
	return NewTable(stoppable{aborted: aborted}, Limits{Idle: time.Hour}, Quotas{Streams: quota.New(1), Records: quota.New(1)}), aborted
}

func TestWorkIsStoppedIfItsStreamComesAfterTheCallerHasLeft(t *testing.T) {
	tb, aborted := newStreamTable()
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer w.Close()
	ctx, leave := context.WithCancel(t.Context())
	left := make(chan struct{})
	err = tb.OpenStream(ctx, eipv1.Direction_READ, func() (*eipv1.Stream, *os.File, error) {
		leave()
		<-left
		return &eipv1.Stream{Reader: "late"}, r, nil
	})
	require.ErrorIs(t, err, context.Canceled)
	require.EqualValues(t, 1, tb.quotas.Streams.Used(), "openings that go on alone are bounded too")

	close(left)
	tb.Wait()
	require.Len(t, aborted, 1)
	require.Equal(t, "late", <-aborted)
	require.Zero(t, tb.quotas.Streams.Used())
	require.ErrorIs(t, r.Close(), os.ErrClosed)
}

func TestWorkIsStoppedIfItsDescriptorIsLost(t *testing.T) {
	tb, aborted := newStreamTable()
	err := tb.OpenStream(t.Context(), eipv1.Direction_WRITE, func() (*eipv1.Stream, *os.File, error) {
		return &eipv1.Stream{Writer: "lost"}, nil, unix.EMFILE
	})
	require.ErrorIs(t, err, unix.EMFILE)
	require.Len(t, aborted, 1)
	require.Equal(t, "lost", <-aborted)
	require.Zero(t, tb.quotas.Streams.Used())
}
