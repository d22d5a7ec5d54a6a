package container

import (
	"context"
	"fmt"

	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/sandbox"
)

// auditToEngine is the daemon's stderr, which the engine keeps. Root in a container without a gateway could reach any file in it.
const auditToEngine = "-"

// auditFlags bound that log, and keep it on this machine whatever the engine's default is. Podman knows them too, and keeps one file.
func auditFlags() []string {
	return []string{"--log-driver=json-file", fmt.Sprint("--log-opt=max-size=", sandbox.MaxAuditBytes/2), "--log-opt=max-file=2"}
}

// AuditLog implements sandbox.Auditor.
func (p *place) AuditLog(ctx context.Context) ([]byte, error) {
	log, err := p.driver.engine.Command(ctx, "logs", p.container).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s logs: %w: %.1000s", p.driver.engine.Name(), err, guest.OwnWords(log))
	}
	return log, nil
}

// KeepsAuditLog implements sandbox.Auditor.
func (*place) KeepsAuditLog() bool { return false }
