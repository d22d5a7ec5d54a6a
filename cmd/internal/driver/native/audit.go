//go:build linux

package native

import (
	"context"
	"os"
)

// auditPaths are those of the two files that the daemons of all generations fill in turn. They get them open, and have no way to their names.
func (f folder) auditPaths() []string {
	return []string{f.path("audit-a.jsonl"), f.path("audit-b.jsonl")}
}

// AuditLog implements sandbox.Auditor.
func (p *place) AuditLog(context.Context) (log []byte, _ error) {
	for _, path := range p.folder.auditPaths() {
		half, err := os.ReadFile(path)
		if err != nil && !isAbsent(err) {
			return nil, err
		}
		log = append(append(log, half...), '\n')
	}
	return log, nil
}

// KeepsAuditLog implements sandbox.Auditor.
func (*place) KeepsAuditLog() bool { return true }
