package sandbox

import (
	"bytes"
	"context"
	"fmt"
	"slices"
)

const (
	// MaxAuditBytes bounds the log that a driver keeps of a sandbox, and that which a Folder does.
	MaxAuditBytes = 16 << 20
	// earlierAuditName is in a directory, so that a fork does not get it.
	earlierAuditName = "audit/earlier.jsonl"
)

// An Auditor is a Place whose daemon keeps an audit log where no command can reach it.
type Auditor interface {
	// AuditLog returns lines in any order, of which some may be no records. It works on one that has stopped too.
	AuditLog(ctx context.Context) ([]byte, error)
	// KeepsAuditLog reports whether the log outlasts a replacement of the Place.
	KeepsAuditLog() bool
}

// AuditLog returns the latest records of all the daemons that the sandbox has had, as JSON lines, oldest first.
func (s *Sandbox) AuditLog(ctx context.Context) ([]byte, error) {
	auditor, ok := s.place.(Auditor)
	if !ok {
		return nil, fmt.Errorf("the %s driver keeps no audit log", s.Driver)
	}
	earlier, err := s.Folder().Read(earlierAuditName)
	if err != nil {
		return nil, err
	}
	own, err := auditor.AuditLog(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the audit log of %q: %w", s.Name, err)
	}
	// A record starts with its time. A container that comes back has records that were saved.
	records := slices.DeleteFunc(slices.Concat(bytes.Split(earlier, []byte("\n")), bytes.Split(own, []byte("\n"))), func(line []byte) bool { return !IsAuditRecord(line) })
	slices.SortFunc(records, bytes.Compare)
	return bytes.Join(append(slices.CompactFunc(records, bytes.Equal), nil), []byte("\n")), nil
}

// IsAuditRecord tells one from the daemon's other messages.
func IsAuditRecord(line []byte) bool {
	return bytes.HasPrefix(line, []byte(`{"time":"`)) && bytes.Contains(line, []byte(`"policy_result":`))
}

// saveAuditLog comes before a replacement. That may be the way out of damage, and so goes on without.
func (s *Sandbox) saveAuditLog(ctx context.Context) {
	if auditor, ok := s.place.(Auditor); !ok || auditor.KeepsAuditLog() || s.State == Removed {
		return
	}
	log, err := s.AuditLog(ctx)
	if len(log) > MaxAuditBytes {
		_, log, _ = bytes.Cut(log[len(log)-MaxAuditBytes:], []byte("\n"))
	}
	if err == nil && len(log) > 0 {
		err = s.Folder().Write(earlierAuditName, log)
	}
	if err != nil {
		Warn(ctx, "The latest records of the audit log are lost: "+err.Error())
	}
}
