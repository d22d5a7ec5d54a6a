package link

import (
	"context"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/types/known/wrapperspb"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type text = wrapperspb.StringValue

// An end is a Link that is being served. served waits for what Serve returns.
type end struct {
	*Link
	served func() error
}

func connect(t *testing.T, h Handlers) (caller, callee end) {
	t.Helper()
	serve := func(file *os.File) end {
		l, err := New(file, Limits{MessageBytes: 1 << 20, Calls: 1024})
		require.NoError(t, err)
		l.SetHandlers(h)
		done := make(chan error, 1)
		go func() { done <- l.Serve() }()
		e := end{l, sync.OnceValue(func() error { return <-done })}
		t.Cleanup(func() {
			l.Close()
			_ = e.served()
			l.Wait()
		})
		return e
	}
	ours, theirs, err := Pair()
	require.NoError(t, err)
	return serve(ours), serve(theirs)
}

// blocking serves a call by calling begun and then waiting for the call's end.
func blocking(begun func()) Handlers {
	h := Handlers{}
	Handle(h, func(ctx context.Context, _ *text) (*text, error) {
		begun()
		<-ctx.Done()
		return nil, ctx.Err()
	})
	return h
}

func TestEachDescriptorArrivesWithItsOwnMessage(t *testing.T) {
	h := Handlers{}
	HandleWithFile(h, func(_ context.Context, m *text, file *os.File) (*WithFile, error) {
		_, err := file.WriteString(strings.TrimSpace(m.GetValue()))
		return &WithFile{Message: m, File: file}, err
	})
	caller, _ := connect(t, h)
	var calls sync.WaitGroup
	for i := range 64 {
		r, w, err := os.Pipe()
		require.NoError(t, err)
		calls.Go(func() {
			defer r.Close()
			sent, got := strconv.Itoa(i)+strings.Repeat(" ", i%4*100_000), new(text)
			answer := &WithFile{Message: got}
			assert.NoError(t, caller.Call(t.Context(), &WithFile{Message: wrapperspb.String(sent), File: w}, answer))
			assert.Len(t, got.GetValue(), len(sent))
			_, _ = answer.File.WriteString("!")
			_ = answer.File.Close()
			// The pipe ends only if no copy of the descriptor has leaked.
			written, _ := io.ReadAll(r)
			assert.Equal(t, strconv.Itoa(i)+"!", string(written))
		})
	}
	calls.Wait()
}

func TestADescriptorThatNobodyWantsIsClosed(t *testing.T) {
	h := Handlers{}
	Handle(h, func(_ context.Context, m *text) (*text, error) { return m, nil })
	caller, _ := connect(t, h)
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	require.NoError(t, caller.Call(t.Context(), &WithFile{Message: new(text), File: w}, new(text)))
	require.NoError(t, r.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = r.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

func TestThePeerTellsHowAnEndedCallWent(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	caller, _ := connect(t, blocking(cancel))
	require.Equal(t, eipv1.ErrorType_CANCELLED, wire.TypeOf(caller.Call(ctx, new(text), new(text))))

	late, stop := context.WithTimeout(t.Context(), 0)
	defer stop()
	require.Equal(t, eipv1.ErrorType_TIMEOUT, wire.TypeOf(caller.Call(late, new(text), new(text))))
}

func TestACallKnowsWhetherADeadPeerGotIt(t *testing.T) {
	begun, failed := make(chan struct{}), make(chan error)
	caller, callee := connect(t, blocking(func() { close(begun) }))
	go func() { failed <- caller.Call(t.Context(), new(text), new(text)) }()
	<-begun
	callee.Close()
	require.ErrorIs(t, <-failed, ErrLost)
	require.NoError(t, caller.served())
	require.ErrorIs(t, caller.Call(t.Context(), new(text), new(text)), ErrNotSent)
}

func TestAnOversizeMessageClosesTheLink(t *testing.T) {
	caller, callee := connect(t, blocking(func() { t.Error("the call was served") }))
	require.Error(t, caller.Call(t.Context(), wrapperspb.String(strings.Repeat("x", 1<<20)), new(text)))
	require.ErrorContains(t, callee.served(), "too large")
}

func TestAResultThatCannotBeEncodedIsStillAnswered(t *testing.T) {
	h := Handlers{}
	Handle(h, func(context.Context, *text) (*text, error) { return wrapperspb.String("\xff"), nil })
	caller, _ := connect(t, h)
	require.Equal(t, eipv1.ErrorType_INTERNAL_ERROR, wire.TypeOf(caller.Call(t.Context(), new(text), new(text))))
}

func TestACallsDeadlineHoldsHoweverItIsAskedAfter(t *testing.T) {
	polled, cancel := callContext(time.Nanosecond)
	defer cancel()
	require.Eventually(t, func() bool { return polled.Err() != nil }, time.Minute, time.Millisecond)
	require.ErrorIs(t, polled.Err(), context.DeadlineExceeded)
	<-polled.Done()

	parent, cancel := callContext(time.Millisecond)
	defer cancel()
	child, cancel := context.WithCancel(parent)
	defer cancel()
	<-child.Done()
	require.ErrorIs(t, child.Err(), context.DeadlineExceeded)

	cancelled, cancel := callContext(time.Hour)
	require.NoError(t, cancelled.Err())
	cancel()
	require.ErrorIs(t, cancelled.Err(), context.Canceled)
}
