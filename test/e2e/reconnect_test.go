//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

var newest = client.Options{Version: eipv1.Version_EIP_0_4}

// A roamer is a Host that holds on to one Session while its connections come and go.
type roamer struct {
	*harness.Session
	server *harness.Server
	proxy  *harness.Proxy
	claim  *eipv1.SessionDescriptor
}

func newRoamer(t *testing.T) *roamer {
	r := &roamer{proxy: new(harness.Proxy)}
	r.server = harness.Serve(t, harness.Config{Proxy: r.proxy})
	r.Session = r.server.Connect(t, newest).Open(t)
	r.claim = &eipv1.SessionDescriptor{SessionId: r.Descriptor().GetSessionId(), OwnerEpoch: r.Descriptor().GetOwnerEpoch()}
	t.Cleanup(func() { _ = r.Daemon.Device.Close() })
	return r
}

// comeBack attaches over a new connection, as a Host that has restarted would.
func (r *roamer) comeBack(t *testing.T) {
	t.Helper()
	for ctx := harness.Context(t); ; {
		_ = r.Daemon.Device.Close()
		device, err := r.server.TryConnect(ctx, newest)
		if err == nil {
			r.Daemon.Device = device
			r.Session.Session, err = device.AttachSession(ctx, r.claim)
			r.claim.OwnerEpoch++ // also when the answer was lost
		}
		if !errors.Is(err, client.ErrDisconnected) {
			require.NoError(t, err)
			r.Ctx = ctx
			return
		}
	}
}

// insist repeats an operation until it has an answer, and counts the connections that it lost.
func (r *roamer) insist(t *testing.T, params *eipv1.ShellExecParams) (result *eipv1.ShellExecResult, lost int) {
	t.Helper()
	harness.Until(t, "the operation has an answer", func() bool {
		var err error
		switch result, err = r.ShellExec(r.Ctx, params); {
		case errors.Is(err, client.ErrDisconnected):
			lost++
			r.comeBack(t)
		case wire.TypeOf(err) != eipv1.ErrorType_OPERATION_IN_PROGRESS:
			require.NoError(t, err)
		}
		return err == nil
	})
	return result, lost
}

func TestTwoHundredCutsLeaveEachLineOnce(t *testing.T) {
	t.Parallel()
	// Side by side, since a daemon that dials spends most of this test waiting to.
	var carriers sync.WaitGroup
	defer carriers.Wait()
	for _, carrier := range harness.Networked {
		carriers.Go(func() { t.Run(string(carrier), cutTwoHundredTimes) })
	}
}

func cutTwoHundredTimes(t *testing.T) {
	// That is a greeting and a few commands, so cuts fall in both.
	const cuts, mostBytes = 200, 14_000
	r, random := newRoamer(t), rand.New(rand.NewPCG(1, 2))
	for range cuts {
		bytes := random.IntN(mostBytes)
		if harness.CarrierOf(t) == harness.GRPC {
			bytes /= 2 // as its messages are smaller
		}
		r.proxy.CutAfter(bytes)
	}
	var want strings.Builder
	interrupted := 0
	for i := 0; r.proxy.CutsLeft() > 0; i++ {
		line := fmt.Sprintln(i)
		want.WriteString(line)
		result, lost := r.insist(t, &eipv1.ShellExecParams{Context: named(fmt.Sprint("line-", i)), Request: harness.Sh(fmt.Sprintf("echo %d >> log; echo %[1]d", i))})
		require.Equal(t, line, string(result.GetOutput().GetStdout().GetPreview()))
		interrupted += lost
	}
	require.Equal(t, want.String(), r.Read(t, "log"))
	require.Greater(t, interrupted, cuts/4, "too few cuts fell in a command to prove much")
}

func TestALostConnectionLosesNothing(t *testing.T) {
	t.Parallel()
	harness.Over(t, harness.Networked, func(t *testing.T) {
		r, nap := newRoamer(t), harness.NewNap()
		r.Sh(t, "mkfifo gate")
		talker := r.Spawn(t, withStdin(harness.Sh("seq 50000; read last; echo $last")))
		params := &eipv1.ShellExecParams{Context: named("once"), Request: napping(nap, "NAP & read x < gate; echo $$ | tee -a ran")}
		session := r.Session.Session
		unanswered := meanwhile(func() (*eipv1.ShellExecResult, error) { return session.ShellExec(harness.Context(t), params) })
		nap.Await(t, 1)

		r.proxy.Cut()
		require.ErrorIs(t, (<-unanswered).err, client.ErrDisconnected)
		r.comeBack(t)
		try(r.ShellExec(r.Ctx, params)).fails(t, eipv1.ErrorType_OPERATION_IN_PROGRESS)
		r.Sh(t, "echo > gate")
		result, _ := r.insist(t, params)
		require.Equal(t, r.Read(t, "ran"), string(result.GetOutput().GetStdout().GetPreview()))

		try(r.ProcessWriteStdin(r.Ctx, &eipv1.ProcessWriteStdinParams{Handle: talker.GetHandle(), Data: []byte("50001\n")})).ok(t)
		require.Equal(t, digest([]byte(r.Sh(t, "seq 50001"))), digest(r.ReadAll(t, talker.GetOutput().GetStdout())))
	})
}

func TestACutTransferIsNeverTakenForAWholeOne(t *testing.T) {
	t.Parallel()
	harness.Over(t, harness.Networked, func(t *testing.T) {
		r, data := newRoamer(t), string(noise(2<<20))
		path := r.Write(t, "a", data)
		r.proxy.CutAfter(1 << 20)
		require.ErrorIs(t, try(r.Download(r.Ctx, new(strings.Builder), &eipv1.FileOpenReaderParams{Path: path})).err, client.ErrDisconnected)
		r.comeBack(t)
		r.proxy.CutAfter(1 << 20)
		require.ErrorIs(t, try(r.Upload(r.Ctx, strings.NewReader(data), &eipv1.FileOpenWriterParams{Path: path, Mode: eipv1.WriteMode_APPEND})).err, client.ErrDisconnected)
		r.comeBack(t)
		harness.Until(t, "nothing is staged", func() bool { return len(r.Names(t)) == 1 })
		require.Equal(t, digest([]byte(data)), digest([]byte(r.Read(t, "a"))))
	})
}

func TestADialledDeviceOutlivesItsConnections(t *testing.T) {
	t.Parallel()
	harness.Over(t, dialled, func(t *testing.T) {
		r := newRoamer(t)
		r.proxy.Cut()
		harness.Until(t, "a call gets through", func() bool {
			_, err := r.FileStat(r.Ctx, &eipv1.FileStatParams{Path: "/"})
			require.True(t, err == nil || errors.Is(err, client.ErrDisconnected), err)
			return err == nil
		})
		require.NoError(t, r.Daemon.Device.Close())
		require.ErrorIs(t, try(r.FileStat(r.Ctx, &eipv1.FileStatParams{Path: "/"})).err, client.ErrDisconnected)
	})
}

func TestBeforeOwnerEpochsASessionWaitsOnlyForTheGrace(t *testing.T) {
	t.Parallel()
	abandon := func(grace time.Duration, nap harness.Nap) (*harness.Server, *eipv1.SessionDescriptor) {
		server := harness.Serve(t, harness.Config{Carrier: harness.WebSocket, Env: []string{fmt.Sprint("A13N_ENVD_DISCONNECT_GRACE_MS=", grace.Milliseconds())}})
		s := server.Connect(t, client.Options{}).Open(t)
		s.Spawn(t, napping(nap, "NAP"))
		nap.Await(t, 1)
		require.NoError(t, s.Daemon.Device.Close())
		return server, s.Descriptor()
	}
	ctx, kept, ended := harness.Context(t), harness.NewNap(), harness.NewNap()

	server, session := abandon(2*harness.Patience, kept)
	try(server.Connect(t, client.Options{}).AttachSession(ctx, session)).ok(t)
	require.Equal(t, 1, kept.Count())

	server, session = abandon(time.Millisecond, ended)
	ended.Await(t, 0)
	late := try(server.Connect(t, client.Options{}).AttachSession(ctx, session))
	late.fails(t, eipv1.ErrorType_NOT_INITIALIZED)
	require.ErrorContains(t, late.err, "disconnect_grace_ms")
}
