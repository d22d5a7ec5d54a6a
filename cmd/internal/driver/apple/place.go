package apple

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	// bootPatience bounds the wait for a machine to boot, or to finish stopping.
	bootPatience = time.Minute
	bootPause    = 100 * time.Millisecond
)

// A place is a sandbox and its machine.
type place struct {
	record
	driver  *Driver
	program program
	folder  folder
	state   sandbox.State
	err     error
}

func (p *place) container() string { return p.Machine.Word.container(p.folder.name) }

// path returns that of a file in the machine's directory.
func (p *place) path(names ...string) string {
	return filepath.Join(p.folder.Path(string(p.Machine.Word)), filepath.Join(names...))
}

func (p *place) Record() sandbox.Record {
	m := p.Machine
	r := sandbox.Record{
		Name: p.folder.name, ID: p.ID, State: p.state, Created: p.Created, Spec: m.Spec, Err: p.err,
		BlocksPrivate: guest.HasFirewall(m.Spec), Facts: facts(m.Spec, &m.Root.Commands, m.Hidden), WhyNoLimit: whyNoLimit,
	}
	if !m.Spec.NeedsGateway() {
		r.GatewayCost = "Commands then reach only public hosts, by name."
	}
	return r
}

func (p *place) removedError() error {
	left := "No checkpoint of it is left"
	if len(p.record.Checkpoints) > 0 {
		left = "`a13n-sandbox rollback` brings it back from a checkpoint, and `a13n-sandbox delete` removes those"
	}
	return fmt.Errorf("%w named %q any more: its container %s was removed from outside. %s", sandbox.ErrNotFound, p.folder.name, p.container(), left)
}

// patiently calls try until it is done, or bootPatience is over. It returns the last error.
func patiently(ctx context.Context, try func() (isDone bool, _ error)) error {
	deadline := time.Now().Add(bootPatience)
	for pause := bootPause; ; pause = min(2*pause, time.Second) {
		if isDone, err := try(); isDone || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

func (p *place) Start(ctx context.Context) error {
	if p.state == sandbox.Running {
		return nil
	}
	if cache := p.Machine.Spec.AgentCache; cache != "" {
		if err := sandbox.MakeAgentCache(cache); err != nil {
			return err
		}
	}
	err := patiently(ctx, func() (bool, error) {
		_, err := p.program.run(ctx, "start", p.container())
		if err == nil {
			return true, nil
		}
		now, _ := p.program.describe(ctx, p.container())
		wasStopping := p.state == stopping
		p.state = now.state
		return !wasStopping, err
	})
	if err == nil {
		p.state = sandbox.Running
	}
	return err
}

func (p *place) Stop(ctx context.Context) error {
	err := p.program.stop(ctx, p.container())
	if err == nil {
		p.state = sandbox.Stopped
	}
	return err
}

// Delete needs the service to answer first: without its record, nothing would list a machine that cannot be removed.
func (p *place) Delete(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	if _, err := p.program.list(ctx); err != nil {
		return err
	} else if err := os.Remove(p.folder.Path(recordFile)); err != nil {
		return err
	}
	sandbox.Step(ctx, "record removed")
	return p.folder.tidy(ctx, p.program)
}

// Dial waits while the machine boots, and sets the rules of a public network unless they are in place.
func (p *place) Dial(ctx context.Context) (*sandbox.Link, error) {
	if !guest.HasFirewall(p.Machine.Spec) {
		return p.dial(ctx)
	}
	facts, stamp, err := guest.OwnNetworks()
	if err != nil {
		return nil, err
	}
	if link, err := p.dial(ctx, "--firewall", stamp); !errors.Is(err, guest.ErrNoFirewall) {
		return link, err
	}
	if err := p.raiseFirewall(ctx, facts, stamp); err != nil {
		return nil, fmt.Errorf("the sandbox %q runs no command, since its network cannot be kept to public addresses: %w", p.folder.name, err)
	}
	return p.dial(ctx, "--firewall", stamp)
}

func (p *place) dial(ctx context.Context, relayFlags ...string) (link *sandbox.Link, _ error) {
	relay := execArguments(p.folder.name, p.Machine.Word, append([]string{"relay"}, relayFlags...)...)
	err := patiently(ctx, func() (_ bool, err error) {
		link, err = guest.Dial(ctx, p.ID, func(ctx context.Context) *exec.Cmd { return p.program.Command(ctx, relay...) })
		if err == nil || errors.Is(err, guest.ErrNoFirewall) {
			return true, err
		}
		switch now, listErr := p.program.describe(ctx, p.container()); {
		case listErr != nil:
			return true, listErr
		case now.state == sandbox.Stopped || now.state == absent || now.state == stopping:
			return true, fmt.Errorf("its daemon has stopped%s", p.lastWords())
		default:
			return false, err
		}
	})
	if err != nil {
		return nil, fmt.Errorf("the sandbox %q does not answer: %w", p.folder.name, err)
	}
	return link, nil
}

// raiseFirewall may be called by several clients at once. Commands lack the capability to change its rules.
func (p *place) raiseFirewall(ctx context.Context, ofMac []string, stamp string) error {
	c, err := p.program.describe(ctx, p.container())
	if err != nil {
		return err
	} else if len(c.networks) == 0 {
		return errors.New("container list tells no address of it")
	}
	facts := strings.NewReader(strings.Join(append(firewallFacts(c, p.Machine.Spec), ofMac...), "\n"))
	if err := p.program.Pipe(ctx, facts, nil, execArguments(p.folder.name, p.Machine.Word, "firewall", "raise", stamp)...); err != nil {
		return fmt.Errorf("%w. %s", err, newerKernel)
	}
	return nil
}

// lastWords returns the end of the daemon's log after a colon, or nothing.
func (p *place) lastWords() string {
	const read, shown = 1 << 20, 1000
	log, _ := p.readKept(launch.LogName, read)
	if log = bytes.TrimSpace(log); len(log) == 0 {
		return ""
	}
	return ": " + string(log[max(0, len(log)-shown):])
}

// readKept returns the start of a file that the machine writes, and may have made a link or a pipe. One that is missing is empty.
func (p *place) readKept(name string, size int64) ([]byte, error) {
	if info, err := os.Lstat(p.path(keptName, name)); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is no file that can be read", p.path(keptName, name))
	}
	file, err := os.OpenInRoot(p.path(keptName), name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, size))
}

// AuditLog implements sandbox.Auditor.
func (p *place) AuditLog(context.Context) (log []byte, _ error) {
	for _, name := range launch.AuditNames {
		half, err := p.readKept(name, sandbox.MaxAuditBytes)
		if err != nil {
			return nil, err
		}
		log = append(append(log, half...), '\n')
	}
	return log, nil
}

// KeepsAuditLog implements sandbox.Auditor.
func (*place) KeepsAuditLog() bool { return false }
