package wsl

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"a13n-sandbox/cmd/internal/sandbox"
)

// A daemon is what a place and a draft have in common.
type daemon struct {
	site   site
	record record
}

func (d *daemon) Record() sandbox.Record {
	r := d.record.unpack()
	r.Facts = withMachine(d.site.distribution, r.Facts)
	return r
}

func (d *daemon) Dial(ctx context.Context) (link *sandbox.Link, _ error) {
	b, _, err := d.site.open(ctx, request{Op: opDial, Record: d.record}, io.Discard)
	if err == nil {
		link, err = b.Link(ctx, d.record.Public.ID)
	}
	if err != nil {
		return nil, fmt.Errorf("the sandbox %q does not answer: %w", d.record.Public.Name, err)
	}
	return link, nil
}

// hold leaves a wsl.exe running for as long as the daemon does: WSL stops a distribution soon after its last client has left.
// The caller keeps its own bridge open meanwhile.
func (d *daemon) hold(ctx context.Context) {
	ctx, cancel := sandbox.Regardless(ctx)
	defer cancel()
	if b, _, err := d.site.open(ctx, request{Op: opHold, Record: d.record}, io.Discard); err != nil {
		sandbox.Warn(ctx, fmt.Sprintf("The sandbox %q will stop whenever WSL is idle, and start again on use: %v", d.record.Public.Name, err))
	} else {
		_ = b.Conn.Close() // which only frees the pipes
	}
}

// A draft lasts as long as its bridge, and so ends with this program.
type draft struct {
	daemon
	bridge *bridge
}

func (d *draft) Commit(ctx context.Context) (sandbox.Place, error) {
	defer d.bridge.Close()
	got, err := d.bridge.ask(ctx, request{Op: opCommit})
	if err != nil {
		return nil, err
	}
	p := &place{daemon{d.site, got.Records[0]}}
	p.hold(ctx)
	return p, nil
}

func (d *draft) Discard(ctx context.Context) error {
	defer d.bridge.Close()
	_, err := d.bridge.ask(ctx, request{Op: opDiscard})
	return err
}

// A place is a sandbox that was committed.
type place struct{ daemon }

func (p *place) call(ctx context.Context, op op, data io.Writer) (result, error) {
	return p.site.call(ctx, request{Op: op, Record: p.record}, data)
}

func (p *place) Start(ctx context.Context) error {
	b, got, err := p.site.open(ctx, request{Op: opStart, Record: p.record}, io.Discard)
	if err != nil {
		return err
	}
	defer b.Close()
	if p.record = got.Records[0]; got.HasStarted {
		p.hold(ctx)
	}
	return nil
}

func (p *place) Stop(ctx context.Context) error {
	got, err := p.call(ctx, opStop, io.Discard)
	if err == nil {
		p.record = got.Records[0]
	}
	return err
}

func (p *place) Delete(ctx context.Context) error {
	_, err := p.call(ctx, opDelete, io.Discard)
	return err
}

func (p *place) Checkpoints(ctx context.Context) ([]sandbox.Checkpoint, error) {
	got, err := p.call(ctx, opCheckpoints, io.Discard)
	return got.Checkpoints, err
}

func (p *place) Checkpoint(ctx context.Context, tag string) (sandbox.Checkpoint, error) {
	got, err := p.site.call(ctx, request{Op: opCheckpoint, Record: p.record, Tag: tag}, io.Discard)
	if err != nil {
		return sandbox.Checkpoint{}, err
	}
	return got.Checkpoints[0], nil
}

func (p *place) Former(ctx context.Context) (sandbox.Former, error) {
	got, err := p.call(ctx, opFormer, io.Discard)
	return got.Former, err
}

func (p *place) Export(ctx context.Context, to io.Writer) error {
	_, err := p.call(ctx, opExport, to)
	return err
}

// AuditLog implements sandbox.Auditor.
func (p *place) AuditLog(ctx context.Context) ([]byte, error) {
	var log bytes.Buffer
	_, err := p.call(ctx, opAuditLog, &log)
	return log.Bytes(), err
}

// KeepsAuditLog implements sandbox.Auditor.
func (*place) KeepsAuditLog() bool { return true }
