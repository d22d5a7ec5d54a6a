package wsl

import (
	"errors"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
)

// BridgeCommand is the hidden command of the CLI for Linux that calls [Serve].
//
// A bridge prints its greeting, and reads one request. It answers with events, of which the last has the result. Each is a line
// of JSON. Both ends are of one release. The end of its input ends it at once, as a kill would end the native driver on Linux.
const BridgeCommand = "wsl-bridge"

// greeting parts a bridge's output from what a profile or wsl.exe has printed before it.
const greeting = "a13n-sandbox: the bridge is ready\n"

// An op is what a request asks for. Most are the method of that name.
type op string

const (
	opAbilities   op = "abilities"
	opList        op = "list"
	opFind        op = "find"
	opLeftovers   op = "leftovers"
	opSweep       op = "sweep"
	opStart       op = "start"
	opStop        op = "stop"
	opDelete      op = "delete"
	opCheckpoints op = "checkpoints"
	opCheckpoint  op = "checkpoint"
	opFormer      op = "former"
	opExport      op = "export"
	opAuditLog    op = "audit"

	// opPrepare keeps its Draft for a second request.
	opPrepare op = "prepare"
	opCommit  op = "commit"
	opDiscard op = "discard"

	// After their result, opDial carries the daemon's gRPC, and opLocal the EIP of a daemon of its own.
	opDial  op = "dial"
	opLocal op = "local"
	// opHold lasts as long as a daemon, whatever becomes of its input.
	opHold op = "hold"

	// These two come while a request is under way. opCancel is for the first request alone, and opProceed answers a step.
	opCancel  op = "cancel"
	opProceed op = "proceed"
)

// A Setup is what the native driver needs to know of the user on Windows.
type Setup struct {
	Config userconfig.Config
	// Located has what the distribution calls an image or a preset that is a file of Windows.
	Located map[string]string
	// Hidden has the paths that lead to Windows. The bridge finds them.
	Hidden []string `json:"-"`
}

type request struct {
	Op    op
	Setup Setup `json:",omitzero"`
	// Variables may have a proxy's password, and so are not on the command line.
	Variables []string `json:",omitempty"`
	// WaitsAtSteps has each step sent, and answered before the work goes on.
	WaitsAtSteps bool `json:",omitempty"`

	// Record is the sandbox in question.
	Record record          `json:",omitzero"`
	From   origin          `json:",omitzero"`
	Tag    string          `json:",omitempty"`
	Local  envd.LocalNeeds `json:",omitzero"`
}

// An origin is a [sandbox.Origin].
type origin struct {
	Replaces, CopyOf    *record
	Checkpoint          string
	IsFormer, WithSteps bool
}

// An event has one of its fields.
type event struct {
	Step, Warning string    `json:",omitempty"`
	Build, Data   []byte    `json:",omitempty"`
	Download      *download `json:",omitempty"`
	Result        *result   `json:",omitempty"`
}

// A download is a call of an image's [sandbox.Meter].
type download struct {
	Image      string
	Size       int64
	Added      int
	IsFinished bool
	Failure    *failure
}

type result struct {
	Failure     *failure
	Abilities   sandbox.Abilities
	Records     []record
	Checkpoints []sandbox.Checkpoint
	Former      sandbox.Former
	// HasStarted says that opStart found no daemon.
	HasStarted bool
}

// A record is a [sandbox.Record] with what its own JSON leaves out.
type record struct {
	Public  sandbox.Record
	Once    *sandbox.Once
	Facts   []sandbox.Fact
	Failure *failure
	// Address is where its daemon is.
	Address string
}

func pack(r sandbox.Record) record {
	return record{Public: r, Once: r.Once, Facts: r.Facts, Failure: failureOf(r.Err)}
}

func (r record) unpack() sandbox.Record {
	r.Public.Once, r.Public.Facts, r.Public.Err = r.Once, r.Facts, r.Failure.err()
	return r.Public
}

// A failure is an error, with all that the Manager asks of one.
type failure struct {
	Text                                     string
	IsNotFound, IsLaterFormat, IsUnavailable bool
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	return &failure{err.Error(), errors.Is(err, sandbox.ErrNotFound), errors.Is(err, sandbox.ErrLaterFormat), sandbox.IsUnavailable(err)}
}

func (f *failure) err() error {
	switch {
	case f == nil:
		return nil
	case f.IsUnavailable:
		return &sandbox.UnavailableError{Cause: f}
	default:
		return f
	}
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Is(target error) bool {
	return f.IsNotFound && target == sandbox.ErrNotFound || f.IsLaterFormat && target == sandbox.ErrLaterFormat
}
