package client

import (
	"context"
	"io"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

func TestEachVersionIsNegotiatedAsAsked(t *testing.T) {
	for asked, want := range map[eipv1.Version_Enum]eipv1.Version_Enum{
		eipv1.Version_UNSPECIFIED: eipv1.Version_EIP_0_3,
		eipv1.Version_EARLY_0_1:   eipv1.Version_EARLY_0_1,
		eipv1.Version_EIP_0_1:     eipv1.Version_EIP_0_1,
		eipv1.Version_EIP_0_2:     eipv1.Version_EIP_0_2,
		eipv1.Version_EIP_0_4:     eipv1.Version_EIP_0_4,
	} {
		p, s := connectToPeer(t, asked)
		require.Equal(t, want, p.dialect.Version)
		require.Equal(t, p.dialect, s.device.Dialect())
	}
}

func stat(ctx context.Context, s *Session, params *eipv1.FileStatParams) func() error {
	return meanwhile(func() error {
		_, err := s.FileStat(ctx, params)
		return err
	})
}

func TestACallContextIsFilledInACopy(t *testing.T) {
	p, s := connectToPeer(t, eipv1.Version_EIP_0_2)
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	params := &eipv1.FileStatParams{Path: "/a", Context: &eipv1.CallContext{}}
	var sent [2]eipv1.FileStatParams
	for i := range sent {
		done := stat(ctx, s, params)
		p.answer(p.expect(&sent[i]), nil, wire.Errorf(eipv1.ErrorType_DENIED, "no"))
		require.Equal(t, eipv1.ErrorType_DENIED, wire.TypeOf(done()))
		require.Equal(t, "/a", sent[i].GetPath())
		require.Positive(t, sent[i].GetContext().GetTimeoutMs())
	}
	require.NotEqual(t, sent[0].GetContext().GetOperationId(), sent[1].GetContext().GetOperationId())
	require.Zero(t, proto.Size(params.GetContext()))
}

func TestACancelIsRepeatedUntilItFindsItsTarget(t *testing.T) {
	p, s := connectToPeer(t, eipv1.Version_EIP_0_2)
	ctx, cancel := context.WithCancel(t.Context())
	done := stat(ctx, s, &eipv1.FileStatParams{Path: "/a"})
	target := new(eipv1.FileStatParams)
	request := p.expect(target)
	cancel()
	for _, status := range []eipv1.CancelStatus_Enum{eipv1.CancelStatus_NOT_FOUND, eipv1.CancelStatus_CANCELLATION_REQUESTED} {
		params := new(eipv1.OperationCancelParams)
		p.answer(p.expect(params), &eipv1.OperationCancelResult{Status: status}, nil)
		require.Equal(t, target.GetContext().GetOperationId(), params.GetTargetOperationId())
	}
	p.answer(request, nil, context.Canceled)
	err := done()
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, eipv1.ErrorType_CANCELLED, wire.TypeOf(err))
}

func TestASilentDaemonHoldsNoCallPastItsContext(t *testing.T) {
	for _, reads := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			p, s := connectToPeer(t, eipv1.Version_EIP_0_2)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			done, want := stat(ctx, s, &eipv1.FileStatParams{Path: "/a"}), ErrDisconnected
			if reads {
				p.expect(new(eipv1.FileStatParams))
				want = context.DeadlineExceeded
			}
			require.ErrorIs(t, done(), want)
		})
	}
}

func TestCloseCutsAMessageShortOnlyIfTheDaemonIsNotReading(t *testing.T) {
	for _, reads := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			p, s := connectToPeer(t, eipv1.Version_EIP_0_2)
			done := stat(t.Context(), s, &eipv1.FileStatParams{Path: "/a"})
			synctest.Wait() // until the request is being written
			closed := meanwhile(s.device.Close)
			synctest.Wait()
			if reads {
				p.expect(new(eipv1.FileStatParams))
			}
			require.NoError(t, closed())
			require.ErrorIs(t, done(), ErrDisconnected)
		})
	}
}

func TestABrokenConnectionFailsEveryCall(t *testing.T) {
	for cause, fault := range map[string]func(*peer, wire.Envelope){
		"EOF":                   func(p *peer, _ wire.Envelope) { _ = p.Close() },
		"other than a response": func(p *peer, _ wire.Envelope) { _ = p.WriteMessage(wire.ControlMessage, []byte("[]"), nil) },
		"malformed data frame":  func(p *peer, _ wire.Envelope) { _ = p.WriteMessage(wire.DataMessage, []byte("x"), nil) },
		"another Session":       func(p *peer, e wire.Envelope) { p.answer(wire.Envelope{ID: e.ID}, nil, io.EOF) },
		"could not read":        func(p *peer, _ wire.Envelope) { p.answer(wire.Envelope{}, nil, io.EOF) },
	} {
		p, s := connectToPeer(t, eipv1.Version_EIP_0_2)
		params := &eipv1.FileStatParams{Path: "/a"}
		done := stat(t.Context(), s, params)
		fault(p, p.expect(new(eipv1.FileStatParams)))
		for _, err := range []error{done(), stat(t.Context(), s, params)()} {
			require.ErrorIs(t, err, ErrDisconnected)
			require.ErrorContains(t, err, cause)
		}
	}
}

func TestAttachingRaisesTheOwnerEpoch(t *testing.T) {
	p, s := connectToPeer(t, eipv1.Version_EIP_0_4)
	done := meanwhile(func() error {
		_, err := s.device.AttachSession(t.Context(), s.Descriptor())
		return err
	})
	request, device := p.expect(new(eipv1.SessionAttachParams)), someDevice()
	require.EqualValues(t, 2, request.OwnerEpoch)
	p.answer(request, &eipv1.SessionAttachResult{Session: &eipv1.SessionDescriptor{
		DeviceId: "d", Generation: 1, SessionId: "s", OwnerEpoch: 2, WorkingDirectory: "/", PathStyle: eipv1.PathStyle_POSIX,
		Limits: device.GetLimits(), Lifecycle: device.GetLifecycle(), Boundary: device.GetBoundary(),
		SystemInfo: &eipv1.SystemInfo{Os: eipv1.OperatingSystem_LINUX},
	}}, nil)
	request = p.expect(new(eipv1.EnvironmentReadinessParams))
	require.EqualValues(t, 2, request.OwnerEpoch)
	p.answer(request, &eipv1.EnvironmentReadinessResult{Ready: true, DeviceId: "d", Generation: 1, SessionId: "s"}, nil)
	require.NoError(t, done())
}

func TestIsolationThatTheDialectCannotAskForIsRefused(t *testing.T) {
	_, s := connectToPeer(t, eipv1.Version_EIP_0_3)
	_, err := s.device.OpenSession(t.Context(), SessionOptions{Configuration: &eipv1.SessionConfiguration{EgressMode: eipv1.EgressMode_DENY}})
	require.Equal(t, eipv1.ErrorType_UNSUPPORTED, wire.TypeOf(err))
	require.ErrorContains(t, err, "egress_mode")
}

// startDownload plays the daemon until the first chunk has been credited.
func startDownload(t *testing.T) (*peer, func() error) {
	p, s := connectToPeer(t, eipv1.Version_EIP_0_2)
	done := meanwhile(func() error {
		_, err := s.Download(t.Context(), io.Discard, &eipv1.FileOpenReaderParams{Path: "/a"})
		return err
	})
	opened := &eipv1.FileOpenReaderResult{Reader: "h", Info: &eipv1.FileInfo{Path: "/a", Kind: eipv1.FileKind_FILE}, ExpiresAt: timestamppb.Now()}
	p.answer(p.expect(new(eipv1.FileOpenReaderParams)), opened, nil)
	p.expectFrame(wire.FrameAttach)
	p.sendFrame(wire.Frame{Kind: wire.FrameAttached})
	p.sendFrame(wire.Frame{Kind: wire.FrameChunk, Payload: []byte("abc")})
	p.expectFrame(wire.FrameCredit)
	return p, done
}

func TestADownloadWithAnotherDigestFails(t *testing.T) {
	p, done := startDownload(t)
	p.sendFrame(wire.Frame{Kind: wire.FrameEnd, Offset: 3})
	completion := &eipv1.ReadCompletion{ProducedBytes: 3, Digest: strings.Repeat("0", 64)}
	p.answer(p.expect(new(eipv1.FileCloseReaderParams)), &eipv1.FileCloseReaderResult{Completion: completion}, nil)
	require.Equal(t, eipv1.ErrorType_INTEGRITY_MISMATCH, wire.TypeOf(done()))
}

func TestADownloadWithAGapIsReset(t *testing.T) {
	p, done := startDownload(t)
	p.sendFrame(wire.Frame{Kind: wire.FrameChunk, Offset: 4, Payload: []byte("e")})
	p.expectFrame(wire.FrameReset)
	p.sendFrame(wire.Frame{Kind: wire.FrameReset, Status: wire.ResetCancelled})
	require.ErrorContains(t, done(), "out of step")
}

func TestACommandThatDiesAtStartIsQuotedWithoutItsRoutineLog(t *testing.T) {
	var log strings.Builder
	cmd := exec.Command("/bin/sh", "-c", `{ echo '{"level":"info","msg":"routine"}'; printf 'no \033[2Jroom\n'; } >&2; exit 3`)
	cmd.Stderr = &log
	_, err := Start(t.Context(), cmd, Options{})
	require.EqualError(t, err, "sh ended with exit status 3: no  [2Jroom")
	require.ErrorIs(t, err, ErrDisconnected)
	require.Contains(t, log.String(), "routine")
}

func TestACommandThatIgnoresEverythingIsKilled(t *testing.T) {
	cmd := exec.Command("/bin/sh", "-c", `trap '' TERM; echo hello; exec sleep 600`)
	_, err := Start(t.Context(), cmd, Options{})
	require.ErrorContains(t, err, "does not speak EIP")
	require.Equal(t, "signal: killed", cmd.ProcessState.String())
}
