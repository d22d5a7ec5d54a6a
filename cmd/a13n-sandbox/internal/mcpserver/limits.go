package mcpserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/route"
	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
)

// defaultLimits are those for which the operator gave no flag. Each is zero otherwise.
type defaultLimits struct {
	memoryBytes, pids uint64
	// trial is nil until settleDefaults.
	trial func() trial
}

// A trial tells which of the defaultLimits a run without a name can have on this machine.
type trial struct {
	memoryBytes, pids uint64
	// note says why one is missing, if so.
	note string
}

func (p *policy) settleDefaults() {
	d := &p.defaults
	if p.MemoryBytes == 0 && !p.lifted.Memory {
		d.memoryBytes = sandbox.DefaultMemory(quantity.MachineMemory())
	}
	if p.PIDs == 0 && !p.lifted.PIDs {
		d.pids = sandbox.DefaultPIDs
	}
	d.trial = sync.OnceValue(d.try)
}

// try runs an empty command, since a route enforces a limit or refuses it, and a default must not be refused.
func (d *defaultLimits) try() trial {
	var notes []string
	enforced := func(subject string, limit uint64, spec sandbox.Spec) uint64 {
		if limit == 0 {
			return 0
		}
		if err := runNothing(context.Background(), spec); err != nil {
			notes = append(notes, fmt.Sprintf("a run without name has no default limit on %s: %v", subject, err))
			return 0
		}
		return limit
	}
	t := trial{
		memoryBytes: enforced("memory", d.memoryBytes, sandbox.Spec{MemoryBytes: d.memoryBytes}),
		pids:        enforced("processes", d.pids, sandbox.Spec{PIDs: d.pids}),
	}
	if t.note = strings.Join(notes, "\n"); t.note != "" {
		exit.Complain(errors.New(t.note))
	}
	return t
}

func runNothing(ctx context.Context, spec sandbox.Spec) error {
	chosen, err := route.Choose(route.Untrusted, runtime.GOOS, nil)
	if err != nil {
		return err
	}
	spec.Once = &sandbox.Once{Argv: []string{"true"}, Directory: "/", Narrow: true}
	prepared, err := chosen.Prepare(ctx, spec, route.Archives{})
	if err != nil {
		return err
	}
	process, err := prepared.Start(ctx, client.Streams{Stdout: io.Discard, Stderr: io.Discard})
	if err == nil {
		_, err = process.Wait()
	}
	return err
}

// forRuns returns the defaults of a run without a name.
func (d *defaultLimits) forRuns() trial {
	if d.trial == nil {
		return trial{}
	}
	return d.trial()
}

// fitDefaults keeps an agent from lifting a default by asking for more. It does not apply to a sandbox that exists.
func (p *policy) fitDefaults(spec sandbox.Spec) error {
	switch d := p.defaults; {
	case d.memoryBytes != 0 && spec.MemoryBytes > d.memoryBytes:
		return refusal(fmt.Sprintf("more than %d MiB of memory", d.memoryBytes>>20), "--memory")
	case d.pids != 0 && spec.PIDs > d.pids:
		return refusal(fmt.Sprintf("more than %d processes", d.pids), "--pids")
	default:
		return nil
	}
}

// mostLimits are the ceilings, or else the defaults.
func (p *policy) mostLimits() limits {
	return limitsOf(cmp.Or(p.MemoryBytes, p.defaults.memoryBytes), p.Millicores, cmp.Or(p.PIDs, p.defaults.pids))
}
