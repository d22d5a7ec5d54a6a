package process

import (
	"context"
	"errors"
	"io"
	"slices"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/worker/internal/output"
)

// List serves process.list.
func (s *Service) List(context.Context, *eipv1.ProcessListParams) (*eipv1.ProcessListResult, error) {
	held := s.table.held()
	slices.SortFunc(held, func(a, b *command) int { return a.started.AsTime().Compare(b.started.AsTime()) })
	result := new(eipv1.ProcessListResult)
	for _, c := range held {
		summary := &eipv1.ProcessSummary{Handle: c.handle, Command: c.title, Terminal: c.stdin.terminal, Status: c.status(), Pid: uint32(c.pid)}
		if summary.GetStatus().GetEndedAt() == nil {
			summary.Note = c.note
		}
		result.Processes = append(result.Processes, summary)
	}
	return result, nil
}

// Follow finds what output.follow or output.drain is to copy.
func (s *Service) Follow(reference string, start uint64, behind output.Behind) (*output.Follower, error) {
	_, stream, err := s.table.stream(reference)
	if err != nil {
		return nil, err
	}
	return stream.Follow(start, behind)
}

// OpenInput returns the work of process.open_input, which copies a reader to the process.
func (s *Service) OpenInput(params *eipv1.ProcessOpenInputParams) (func(context.Context, io.Reader) error, error) {
	c, err := s.table.process(params.GetHandle())
	if err != nil {
		return nil, err
	}
	if !c.stdin.open.Load() {
		return nil, errStdinClosed()
	}
	return func(ctx context.Context, from io.Reader) error {
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if err := c.stdin.forward(ctx, buffer[:n]); err != nil {
				return err
			}
		}
	}, nil
}
