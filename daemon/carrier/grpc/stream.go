package grpc

import (
	"context"
	"errors"
	"io"
	"sync"

	"a13n-sandbox/daemon"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/grpcwire"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/transfer"
)

// chunkBytes is the most that one downloaded message holds.
const chunkBytes = 256 << 10

func init() { grpcwire.PoolChunks() }

// streamService moves transfers. HTTP/2's flow control stands in for credit.
type streamService struct {
	connection *daemon.Connection
	frameBytes uint64
	movers     sync.WaitGroup
}

func (s *streamService) Attach(stream grpcwire.AttachServer) error {
	table, err := s.transfers(stream.Context())
	if err != nil {
		return toStatus(err)
	}
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if first.GetHandle() == "" {
		return toStatus(wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "the first request must name a handle"))
	}
	t, err := table.Attach(first.GetHandle())
	if err != nil {
		return toStatus(err)
	}

	// Only this handler's return interrupts a Send or Recv, so they run on another goroutine.
	moved := make(chan error, 1)
	s.movers.Go(func() { moved <- s.move(stream, t, first.GetData()) })
	select {
	case err = <-moved:
	case <-t.Failed():
		err = t.Err()
	case <-stream.Context().Done(): // an idle stream makes no Send that would fail
		err = stream.Context().Err()
	}
	if err != nil {
		return toStatus(t.Fail(transfer.Resetf(wire.ResetCancelled, "its stream broke off"))) // an earlier reset wins
	}
	return nil
}

func (s *streamService) Reset(ctx context.Context, request *eipv1.ResetRequest) (*eipv1.ResetResponse, error) {
	table, err := s.transfers(ctx)
	if err != nil {
		return nil, toStatus(err)
	}
	t := table.Find(request.GetHandle())
	if t == nil {
		return nil, toStatus(transfer.Resetf(wire.ResetDenied, "this Session has no such transfer"))
	}
	_ = t.Fail(transfer.Resetf(wire.ResetCancelled, "the Host gave it up"))
	return &eipv1.ResetResponse{}, nil
}

func (s *streamService) transfers(ctx context.Context) (*transfer.Table, error) {
	envelope, err := envelopeOf(ctx)
	if err != nil {
		return nil, err
	}
	return s.connection.Transfers(envelope.Session)
}

// move takes the data of the first request too.
func (s *streamService) move(stream grpcwire.AttachServer, t *transfer.Transfer, data []byte) error {
	err := stream.Send(&eipv1.AttachResponse{})
	switch {
	case err != nil:
	case t.IsUpload():
		err = upload(stream, t, data)
	case len(data) > 0:
		err = t.Fail(transfer.Resetf(wire.ResetProtocol, "a download takes no data"))
	default:
		err = s.download(stream, t)
	}
	if err != nil {
		return err
	}
	return t.End()
}

func (s *streamService) download(stream grpcwire.AttachServer, t *transfer.Transfer) error {
	return t.Send(int(min(chunkBytes, s.frameBytes)), func(chunk wire.Chunk) error {
		return stream.Send(&eipv1.AttachResponse{Data: chunk.Bytes})
	})
}

func upload(stream grpcwire.AttachServer, t *transfer.Transfer, first []byte) error {
	return t.Receive(func() (transfer.Piece, error) {
		if data := first; len(data) > 0 {
			first = nil
			return transfer.Piece{Bytes: data}, nil
		}
		request, err := stream.Recv()
		if request.GetHandle() != "" {
			err = t.Fail(transfer.Resetf(wire.ResetProtocol, "only the first request may name a handle"))
		}
		return transfer.Piece{Bytes: request.GetData()}, err
	})
}

// toStatus words a reset as an EIP error, whose safe_detail is the reset's status.
func toStatus(err error) error {
	reset, ok := errors.AsType[*transfer.Reset](err)
	if !ok {
		return grpcwire.ToStatus(err)
	}
	kind := eipv1.ErrorType_INTERNAL_ERROR
	switch reset.Status {
	case wire.ResetProtocol:
		kind = eipv1.ErrorType_CONFLICT
	case wire.ResetDenied:
		kind = eipv1.ErrorType_INVALID_HANDLE
	case wire.ResetExpired:
		kind = eipv1.ErrorType_TIMEOUT
	case wire.ResetSource:
		kind = eipv1.ErrorType_PROVIDER_UNAVAILABLE
	case wire.ResetLimit:
		kind = eipv1.ErrorType_QUOTA_EXCEEDED
	case wire.ResetCancelled:
		kind = eipv1.ErrorType_CANCELLED
	}
	// The handle is no longer valid, so the same request can never succeed.
	return grpcwire.ToStatus(wire.Errorf(kind, "%v", reset).WithHint(eipv1.RetryHint_NEVER).WithField("", reset.Status.String()))
}
