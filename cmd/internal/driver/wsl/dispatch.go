package wsl

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"

	"a13n-sandbox/cmd/internal/sandbox"
)

// dataBytes is how much of an export one event has.
const dataBytes = 256 << 10

func (s *server) prepare(ctx context.Context, r request) (_ sandbox.Draft, err error) {
	from := sandbox.Origin{Checkpoint: r.From.Checkpoint, IsFormer: r.From.IsFormer, WithSteps: r.From.WithSteps}
	if r.From.Replaces != nil {
		from.Replaces, err = s.find(ctx, *r.From.Replaces)
	} else if r.From.CopyOf != nil {
		from.CopyOf, err = s.find(ctx, *r.From.CopyOf)
	}
	if err != nil {
		return nil, err
	}
	return s.inner.Prepare(ctx, r.Record.unpack(), from)
}

// do serves a request that leaves nothing open.
func (s *server) do(ctx context.Context, r request) (got result, err error) {
	name := r.Record.Public.Name
	switch r.Op {
	case opAbilities:
		got.Abilities, err = s.inner.Abilities(ctx, r.Record.unpack().Spec)
	case opList:
		var places []sandbox.Place
		places, err = s.inner.List(ctx)
		for _, place := range places {
			got.Records = append(got.Records, recordOf(place))
		}
	case opFind:
		var place sandbox.Place
		if place, err = s.inner.Find(ctx, name); err == nil {
			got.Records = []record{recordOf(place)}
		}
	case opLeftovers:
		var leftovers []sandbox.Leftover
		leftovers, err = s.inner.Leftovers(ctx)
		for _, leftover := range leftovers {
			got.Records = append(got.Records, pack(sandbox.Record{Name: leftover.Name}))
		}
	case opSweep:
		err = locked(ctx, name, func() error { return s.sweep(ctx, name) })
	case opStart, opStop, opDelete, opCheckpoint:
		err = locked(ctx, name, func() (err error) {
			got, err = s.doToPlace(ctx, r)
			return err
		})
	default:
		return s.doToPlace(ctx, r)
	}
	return got, err
}

func (s *server) sweep(ctx context.Context, name string) error {
	leftovers, err := s.inner.Leftovers(ctx)
	for _, leftover := range leftovers {
		if leftover.Name == name {
			err = errors.Join(err, leftover.Remove(ctx))
		}
	}
	return err
}

func (s *server) doToPlace(ctx context.Context, r request) (got result, _ error) {
	place, err := s.find(ctx, r.Record)
	if err != nil {
		return got, err
	}
	data := bufio.NewWriterSize(writerFunc(func(p []byte) { s.emit(event{Data: p}) }), dataBytes)
	switch r.Op {
	case opStart:
		if link, silent := place.Dial(ctx); silent == nil {
			link.Close()
		} else {
			got.HasStarted, err = true, place.Start(ctx)
		}
		got.Records = []record{recordOf(place)}
	case opStop:
		err = place.Stop(ctx)
		got.Records = []record{recordOf(place)}
	case opDelete:
		err = place.Delete(ctx)
	case opCheckpoints:
		got.Checkpoints, err = place.Checkpoints(ctx)
	case opCheckpoint:
		got.Checkpoints = make([]sandbox.Checkpoint, 1)
		got.Checkpoints[0], err = place.Checkpoint(ctx, r.Tag)
	case opFormer:
		got.Former, err = place.Former(ctx)
	case opExport:
		err = place.Export(ctx, data)
	case opAuditLog:
		var log []byte
		log, err = place.(sandbox.Auditor).AuditLog(ctx) // as an Inner promises
		_, _ = data.Write(log)                           // cannot fail
	default:
		err = fmt.Errorf("a bridge knows no %q", r.Op)
	}
	return got, cmp.Or(err, data.Flush())
}
