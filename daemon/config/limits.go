package config

import (
	"fmt"
	"slices"

	"a13n-sandbox/session"
)

// A relation says that large must be at least factor times small.
type relation struct {
	small, large *uint64
	factor       uint64
}

func (r relation) holds() bool { return *r.small <= *r.large/r.factor }

// relations lists the constraints between limits.
// Every relation that has a limit as its large side comes before those that have it as their small side.
func relations(l *session.Limits) []relation {
	all := []relation{
		{&l.PreviewBytes, &l.StreamBytes, 1},
		{&l.StreamBytes, &l.SpoolBytes.Session, 2}, // stdout and stderr
		{&l.Processes.Session, &l.ProcessRecords.Session, 1},
		{&l.Transfers.Session, &l.TransferRecords.Session, 1},
	}
	for _, q := range []*session.Quota{
		&l.Operations, &l.OperationRecords, &l.Processes, &l.ProcessRecords, &l.Transfers,
		&l.TransferRecords, &l.SpoolBytes, &l.SpoolObjects, &l.StagedBytes, &l.StagedObjects, &l.Streams,
	} {
		all = append(all, relation{&q.Session, &q.Device, 1})
	}
	return all
}

// settleLimits adjusts the default limits to fit those that were set. It fails only if the set ones conflict with each other.
func (d *draft) settleLimits() error {
	all := relations(&d.Daemon.Sessions.Limits)
	movedBy := map[*uint64]string{}
	cause := func(limit *uint64) string {
		if origin, moved := movedBy[limit]; moved {
			return origin
		}
		return d.table.of(limit).origin
	}
	for _, r := range slices.Backward(all) {
		if !r.holds() && !d.table.of(r.small).isSet() && cause(r.large) != "" {
			*r.small, movedBy[r.small] = max(1, *r.large/r.factor), cause(r.large)
		}
	}
	for _, r := range all {
		switch {
		case r.holds():
		case cause(r.large) == "":
			*r.large, movedBy[r.large] = *r.small*r.factor, cause(r.small)
		case cause(r.small) == cause(r.large):
			return fmt.Errorf("%s must be at least %d", cause(r.large), r.factor)
		default:
			return fmt.Errorf("%s is too small for %s: %s must be at least %d, to hold %d × %s",
				cause(r.large), cause(r.small), d.table.of(r.large).key, *r.small*r.factor, r.factor, d.table.of(r.small).key)
		}
	}
	return nil
}
