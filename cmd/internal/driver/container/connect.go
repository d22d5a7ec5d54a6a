package container

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"a13n-sandbox/proto/client"

	"a13n-sandbox/cmd/internal/sandbox"
)

// Dial sets the rules of a public network first, unless they are in place.
func (p *place) Dial(ctx context.Context) (*sandbox.Link, error) {
	if !p.hasFirewall() {
		return p.dial(ctx)
	}
	facts, stamp, err := ownNetworks()
	if err != nil {
		return nil, err
	}
	if !p.justStarted {
		if link, err := p.dial(ctx, "--firewall", stamp); !errors.Is(err, errNoFirewall) {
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
	relay, err := startRelay(p.driver.engine, p.container, append([]string{p.trustedFile(daemonName), "relay"}, relayFlags...))
	if err != nil {
		return nil, err
	}
	device, err := client.Dial(ctx, client.Endpoint{Dialer: relay.dial}, client.Options{ExpectedDeviceID: p.ID})
	if err != nil {
		relay.close()
		return nil, fmt.Errorf("the sandbox %q does not answer: %w", p.Name, p.explainSilence(ctx, relay, err))
	}
	link := &sandbox.Link{Device: device, Lost: relay.done, Close: func() {
		_ = device.Close() // nothing is in doubt: each call has had its own answer
		relay.close()
	}}
	if p.Home == sandbox.HomeReadOnly {
		link.Checks = append(link.Checks, checkReadOnly)
	}
	return link, nil
}

// explainSilence prefers the last words of a daemon that has stopped, and then the relay's, to gRPC's.
func (p *place) explainSilence(ctx context.Context, relay *relay, cause error) error {
	if relay.status == exitNoFirewall {
		return errNoFirewall
	}
	if said := strings.TrimSpace(relay.said.String()); said != "" {
		cause = errors.New(said)
	}
	return p.explainStop(ctx, cause)
}

// explainStop returns cause unless the daemon has stopped.
func (p *place) explainStop(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if now, err := p.driver.inspect(ctx, p.container); err == nil && now.State.Status == sandbox.Stopped {
		if log, _ := p.driver.engine.Command(ctx, "logs", "--tail=3", p.container).CombinedOutput(); ownWords(log) != "" {
			return fmt.Errorf("its daemon has stopped: %s", ownWords(log))
		}
	}
	return cause
}
