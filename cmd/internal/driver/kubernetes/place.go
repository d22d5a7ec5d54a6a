package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"

	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/kubeapi"
	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/sandbox"
)

// A place is a sandbox's record and its pod.
type place struct {
	stored
	driver *Driver
	// secret is zero until it is committed.
	secret kubeapi.Meta
	// found is what the cluster has under the pod's name, or nil.
	found *kubeapi.Pod
	// damage says why the record cannot be read, and loss why the pod's files are gone, if so.
	damage error
	loss   string
}

// judge takes what the cluster has under the name of p's pod.
func (p *place) judge(found *kubeapi.Pod) {
	if p.damage == nil {
		p.found, p.loss = found, p.Pod.lossOf(found)
	}
}

// hasKeeper reports whether the checkpoints and the workspace can be read, as they may be even if the sandbox's container has ended.
func (p *place) hasKeeper() bool {
	return p.found != nil && p.found.UID == p.Pod.UID && p.found.Deleted.IsZero() && p.found.Status.Phase == "Running" && isRunning(p.found, keeperName)
}

func (p *place) Record() sandbox.Record {
	r := sandbox.Record{Name: p.Name, ID: p.ID, State: sandbox.Running, Created: p.Created, Spec: p.Spec, SavesOnlyWorkspace: true, WhyNoLimit: whyNoLimit, Kept: map[string][]byte{}}
	maps.Copy(r.Kept, p.Kept)
	switch {
	case p.damage != nil:
		r.State, r.Err = sandbox.Unusable, p.damage
		return r
	case p.loss != "" && p.hasKeeper():
		r.State, r.Err = sandbox.Removed, fmt.Errorf("the sandbox %q %w: %s\nA rollback to the checkpoint %q brings its workspace back", p.Name, sandbox.ErrLost, p.loss, p.rescue().Tag)
	case p.loss != "":
		r.State, r.Err = sandbox.Removed, fmt.Errorf("the sandbox %q %w, with its files and checkpoints: %s", p.Name, sandbox.ErrLost, p.loss)
	case p.Stopped:
		r.State = sandbox.Stopped
	}
	if r.Facts = p.driver.facts(p.Spec, &p.Pod.Commands, p.Pod.DiskBytes); hasGateway(p.Spec) {
		r.Capabilities = gatewayCapabilities
	}
	return r
}

// Start asks the pod even if the record says that it runs, since its daemon may have died.
func (p *place) Start(ctx context.Context) error {
	if err := p.startDaemon(ctx, false); err != nil || !p.Stopped {
		return err
	}
	return p.setStopped(ctx, false)
}

func (p *place) startDaemon(ctx context.Context, isFresh bool) error {
	s, err := p.Pod.settings(p.Record(), p.Pod.Commands)
	if err != nil {
		return err
	}
	return p.Pod.start(ctx, p.found, s, isFresh)
}

// Stop leaves the pod running, since its files would end with it. It writes the record first, so one that is said to run was never stopped.
func (p *place) Stop(ctx context.Context) error {
	wasStopped := p.Stopped
	if err := p.setStopped(ctx, true); err != nil {
		return err
	} else if err := p.Pod.stop(ctx); err != nil {
		ctx, cancel := sandbox.Regardless(ctx)
		defer cancel()
		return errors.Join(err, p.setStopped(ctx, wasStopped))
	}
	return nil
}

func (p *place) setStopped(ctx context.Context, isStopped bool) error {
	return p.update(ctx, func(s *stored) error {
		s.Stopped = isStopped
		return nil
	})
}

func (p *place) Dial(ctx context.Context) (*sandbox.Link, error) {
	link, err := p.Pod.dial(ctx, p.ID)
	if err != nil {
		return nil, fmt.Errorf("the sandbox %q does not answer: %w", p.Name, err)
	}
	return link, nil
}

// Keep implements sandbox.Keeper.
func (p *place) Keep(ctx context.Context, name string, content []byte) error {
	return p.update(ctx, func(s *stored) error {
		kept := map[string][]byte{}
		maps.Copy(kept, s.Kept)
		kept[name], s.Kept = content, kept
		return nil
	})
}

// Delete removes the record first. From then on the pods are Leftovers.
func (p *place) Delete(ctx context.Context) error {
	if err := p.markAll(ctx); err != nil {
		return err
	}
	sandbox.Step(ctx, "marked")
	ctx, cancel := sandbox.Regardless(ctx)
	defer cancel()
	if err := p.driver.api.Secrets().Delete(ctx, p.secret, 0); err != nil {
		return err
	}
	sandbox.Step(ctx, "record removed")
	return p.driver.tidy(ctx, p.Name)
}

// Export leaves out the kernel's file systems and the daemon's.
func (p *place) Export(ctx context.Context, to io.Writer) error {
	return p.Pod.holding(ctx, func() error {
		return p.Pod.run(ctx, sandboxName, nil, to, launch.PodPack, "/", "dev", "proc", "sys", strings.TrimPrefix(p.Pod.Volume, "/"), strings.TrimPrefix(guest.HookDirectory, "/"))
	})
}

// AuditLog implements sandbox.Auditor. It has what the kubelet has not rotated away.
func (p *place) AuditLog(ctx context.Context) ([]byte, error) {
	return p.driver.api.Log(ctx, p.Pod.Name, sandboxName, 0, 4*sandbox.MaxAuditBytes)
}

// KeepsAuditLog implements sandbox.Auditor.
func (*place) KeepsAuditLog() bool { return false }
