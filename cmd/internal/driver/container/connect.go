package container

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/sandbox"
)

// Dial sets the rules of a public network first, unless they are in place.
func (p *place) Dial(ctx context.Context) (*sandbox.Link, error) {
	if !p.hasFirewall() {
		return p.dial(ctx)
	}
	facts, stamp, err := guest.OwnNetworks()
	if err != nil {
		return nil, err
	}
	if !p.justStarted {
		if link, err := p.dial(ctx, "--firewall", stamp); !errors.Is(err, guest.ErrNoFirewall) {
			return link, err
		}
	}
	if err := p.raiseFirewall(ctx, facts, stamp); err != nil {
		return nil, fmt.Errorf("the sandbox %q runs no command, since its network cannot be kept to public addresses: %w", p.Name, p.explainStop(ctx, err))
	}
	p.justStarted = false
	return p.dial(ctx, "--firewall", stamp)
}

func (p *place) dial(ctx context.Context, relayFlags ...string) (*sandbox.Link, error) {
	link, err := guest.Dial(ctx, p.ID, func(ctx context.Context) *exec.Cmd {
		// From the root, since a command may have removed the workspace.
		arguments := []string{"exec", "--interactive", "--user=0:0", "--workdir=/", p.container, p.trustedFile(daemonName), "relay"}
		return p.driver.engine.Command(ctx, append(arguments, relayFlags...)...)
	})
	if errors.Is(err, guest.ErrNoFirewall) {
		return nil, fmt.Errorf("the sandbox %q does not answer: %w", p.Name, err)
	} else if err != nil {
		return nil, fmt.Errorf("the sandbox %q does not answer: %w", p.Name, p.explainStop(ctx, err))
	}
	if p.Home == sandbox.HomeReadOnly {
		link.Checks = append(link.Checks, checkReadOnly)
	}
	return link, nil
}

// explainStop returns cause unless the daemon has stopped.
func (p *place) explainStop(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if now, err := p.driver.inspect(ctx, p.container); err == nil && now.State.Status == sandbox.Stopped {
		if log, _ := p.driver.engine.Command(ctx, "logs", "--tail=3", p.container).CombinedOutput(); guest.OwnWords(log) != "" {
			return fmt.Errorf("its daemon has stopped: %s", guest.OwnWords(log))
		}
	}
	return cause
}
