package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/link"
)

// Serve is the Handler for every method that is not about the Session itself.
func (s *Session) Serve(ctx context.Context, method *wire.Method, params proto.Message) (proto.Message, error) {
	switch params := params.(type) {
	case *eipv1.OperationCancelParams:
		return &eipv1.OperationCancelResult{Status: s.ledger.Cancel(params.GetTargetOperationId())}, nil
	case *eipv1.ReceiptGetParams:
		if receipt := s.ledger.Receipt(params.GetOperationId()); receipt != nil {
			return &eipv1.ReceiptGetResult{Receipt: receipt}, nil
		}
		return nil, wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "the operation has no receipt: it is unknown, evicted, still running, or has no side effects")
	case *eipv1.EgressDecisionsParams:
		return s.network.reports.decisions.list(ctx, params)
	case *eipv1.EgressAskParams:
		return s.network.gateway.ask(ctx, params)
	case *eipv1.ProcessPauseParams:
		return new(eipv1.ProcessPauseResult), s.setPaused(ctx, params.GetPaused())
	case *eipv1.FileOpenReaderParams:
		return s.transfers.OpenReader(ctx, params)
	case *eipv1.FileCloseReaderParams:
		return s.transfers.CloseReader(params)
	case *eipv1.FileOpenWriterParams:
		return s.transfers.OpenWriter(ctx, params)
	case *eipv1.FileCommitWriterParams:
		return s.transfers.CommitWriter(ctx, params)
	case *eipv1.FileAbortWriterParams:
		return s.transfers.AbortWriter(ctx, params)
	case *eipv1.StreamCloseParams:
		return s.transfers.CloseStream(ctx, params)
	case *eipv1.OverlayExportParams:
		// A command that has just been killed may have left a directory's lift unfinished.
		s.worker.renames.Settle()
		return s.openStream(ctx, method, params)
	default:
		if method.GetNeeds() == eipv1.Feature_HISTORY {
			return s.serveHistory(ctx, params)
		}
		s.supervisor.history.AwaitMove()
		if method.GetStream() != eipv1.Direction_UNSPECIFIED {
			return s.openStream(ctx, method, params)
		}
		result := method.NewResult()
		return result, s.worker.call(ctx, params, result)
	}
}

// serveHistory serves the history methods. The Device must keep a history.
func (s *Session) serveHistory(ctx context.Context, params proto.Message) (proto.Message, error) {
	h := s.supervisor.history
	switch params := params.(type) {
	case *eipv1.HistoryStartParams:
		return h.Start(ctx, params)
	case *eipv1.HistoryRecordParams:
		return h.Record(ctx, params)
	case *eipv1.HistoryListParams:
		return h.List(ctx, params)
	case *eipv1.HistoryChangesParams:
		return h.Changes(ctx, params)
	case *eipv1.HistoryMoveParams:
		return h.Move(ctx, params)
	case *eipv1.HistoryReadParams:
		write, err := h.Read(ctx, params)
		if err != nil {
			return nil, err
		}
		stream, err := s.readings.open(ctx, s.transfers, write)
		return &eipv1.HistoryReadResult{Stream: stream}, err
	default:
		return nil, fmt.Errorf("%T has no handler", params)
	}
}

// openStream serves every method whose result is a stream. It accepts only a pipe or a socket.
func (s *Session) openStream(ctx context.Context, method *wire.Method, params proto.Message) (proto.Message, error) {
	result, hasStream := method.NewResult().(streamResult)
	if !hasStream {
		return nil, fmt.Errorf("the result of %s has no stream", method.GetName())
	}
	// The call is not cancelled, so that the daemon learns of every stream whose work the worker has begun.
	// A port is the exception: it has no such work, and its dial may hang.
	calling := context.WithoutCancel(ctx)
	if method.GetStream() == eipv1.Direction_BOTH {
		calling = ctx
	}
	err := s.transfers.OpenStream(ctx, method.GetStream(), func() (*eipv1.Stream, *os.File, error) {
		answer := &link.WithFile{Message: result}
		if err := s.worker.call(calling, params, answer); err != nil {
			return result.GetStream(), nil, err
		}
		if info, err := answer.File.Stat(); err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
			return result.GetStream(), nil, errors.Join(errors.New("the worker opened no stream"), answer.File.Close())
		}
		return result.GetStream(), answer.File, nil
	})
	if err != nil {
		return nil, err // result may yet be written to
	}
	return result, nil
}

type streamResult interface {
	proto.Message
	GetStream() *eipv1.Stream
}

// UpdateEgress changes a controlled Session's policy. The next command has the new placeholders.
func (s *Session) UpdateEgress(ctx context.Context, params *eipv1.EgressUpdateParams) (*eipv1.EgressStatus, error) {
	return s.network.update(ctx, s.worker, params)
}

// setPaused serves process.pause.
func (s *Session) setPaused(ctx context.Context, paused bool) error {
	primary := cmp.Or(s.primary, s)
	return primary.pause.set(ctx, paused, func() ([]int, bool) {
		primary.mu.Lock()
		defer primary.mu.Unlock()
		return append(primary.companions.workerIDs(), primary.worker.process.pid), !primary.closing
	})
}
