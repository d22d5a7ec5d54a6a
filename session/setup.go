package session

import (
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/internal/link/linkpb"
)

// A workerSpec describes a worker to start.
type workerSpec struct {
	sessionID        string
	workingDirectory string
	boundary         Boundary
	commands         bool
	shells           []Shell
	trustFiles       map[string][]byte
	takesCompanions  bool

	// primaryLimiter is set for a companion. joined is set too if its primary is confined.
	primaryLimiter *limiter
	joined         *place

	commandForgotten func(operation string)
	// ended is as in [Spec].
	ended func(*eipv1.Command, *eipv1.ProcessInfo)
}

// setupFor leaves the Device's identity for the caller to fill in.
func (j *jailer) setupFor(spec workerSpec) (_ *linkpb.Setup, err error) {
	if spec.boundary, err = (boundaries{j.options}).withAccount(spec.boundary); err != nil {
		return nil, err
	}
	limits := j.options.Limits
	setup := &linkpb.Setup{
		SessionId:           spec.sessionID,
		NoNewPrivs:          j.options.blocksPrivileges(spec.boundary),
		ReportsEnds:         spec.ended != nil,
		WorkingDirectory:    spec.workingDirectory,
		DirectoryIsResolved: spec.primaryLimiter != nil,
		Account:             switchTo(spec.boundary.account),
		Limits: &linkpb.Limits{
			ResponseBytes: limits.ResponseBytes,
			FileBytes:     limits.FileBytes,
			PreviewBytes:  limits.PreviewBytes,
			StreamBytes:   limits.StreamBytes,
			WallTimeMs:    uint64(limits.OperationDuration.Milliseconds()),
			Session:       j.options.Confinement.GetLimits(),
			RecordTtlMs:   uint64(limits.OperationRecordTTL.Milliseconds()),
		},
	}
	if spec.joined != nil {
		setup.Jail = spec.joined.jail
	} else if setup.Jail, err = j.jailFor(spec.boundary, spec.workingDirectory, spec.trustFiles); err != nil {
		return nil, err
	}
	if spec.commands {
		setup.Commands = j.options.Commands.forWorker(spec.shells, j.options.environment(spec.boundary, spec.workingDirectory))
	}
	return setup, nil
}
