package worker

import (
	"context"
	"crypto/rand"
	"io"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/worker/internal/ports"
)

// These hand over a connection itself, so its bytes never pass through the worker.

func connectPort(ctx context.Context, params *eipv1.PortConnectParams) (*link.WithFile, error) {
	socket, err := ports.Connect(ctx, uint16(params.GetPort()))
	if err != nil {
		return nil, err
	}
	return &link.WithFile{Message: &eipv1.PortConnectResult{Stream: socketStream()}, File: socket}, nil
}

func dialPort(ctx context.Context, params *eipv1.PortDialParams) (*link.WithFile, error) {
	socket, err := ports.Dial(ctx, params.GetHost(), uint16(params.GetPort()))
	if err != nil {
		return nil, err
	}
	return &link.WithFile{Message: &eipv1.PortDialResult{Stream: socketStream()}, File: socket}, nil
}

func (s *services) accept(_ context.Context, params *eipv1.PortAcceptParams) (*link.WithFile, error) {
	socket, err := s.arrivals.Take(params.GetConnection())
	if err != nil {
		return nil, err
	}
	return &link.WithFile{Message: &eipv1.PortAcceptResult{Stream: socketStream()}, File: socket}, nil
}

func socketStream() *eipv1.Stream {
	id := rand.Text()
	return &eipv1.Stream{Reader: "reader-" + id, Writer: "writer-" + id}
}

func (s *services) listen(_ context.Context, params *eipv1.PortListenParams) (*link.WithFile, error) {
	listeners, err := ports.Listen(params)
	if err != nil {
		return nil, err
	}
	result := &eipv1.PortListenResult{Stream: new(eipv1.Stream)}
	answer, err := s.streams.produce(result, result.GetStream(), prompt, func(ctx context.Context, w io.Writer) error {
		return s.arrivals.Announce(ctx, listeners, w)
	})
	if err != nil {
		for _, listener := range listeners {
			_ = listener.Close() // it has accepted nothing
		}
	}
	return answer, err
}
