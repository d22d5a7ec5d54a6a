package config

import "a13n-sandbox/daemon/audit"

func (d *draft) auditSettings() table {
	return table{
		{key: "audit_log", variable: "AUDIT_LOG", flag: "audit-log", bind: text("FILE", checkPrintable).to(&d.AuditLog),
			help: "Records each operation and egress decision; - is stderr"},
	}
}

func (d *draft) settleAudit() error {
	if d.AuditLog != "" && d.AuditLog != audit.Stderr {
		d.AuditLog = absolute(d.AuditLog)
		d.Daemon.Sessions.Private = append(d.Daemon.Sessions.Private, d.AuditLog)
	}
	return nil
}
