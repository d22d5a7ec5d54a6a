package container

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	containerPrefix = "a13n-sandbox-"

	pausePatience = 30 * time.Second
	pauseCheck    = 200 * time.Millisecond
)

func containerName(name string) string { return containerPrefix + sandbox.SafeName(name) }

// record has another name than the method that returns it.
type record = sandbox.Record

// A place is a sandbox and its container.
type place struct {
	record
	driver *Driver
	// container is the engine's ID, which a reset or a rollback changes.
	container string
	// format is that of its labels, which it keeps for life. It is zero until they are written.
	format int
	// root is nil for a preset.
	root *root
	// proxies are the HOST:PORT of those that the engine has given it.
	proxies []string
	// justStarted says that its network namespace is new, and has no rules yet.
	justStarted bool
}

func (p *place) Record() sandbox.Record {
	r := p.record
	r.PredatesPublic, r.BlocksPrivate = p.format == 1, p.hasFirewall()
	r.Facts = guest.ImageFacts(p.Spec, p.root.commands())
	if p.hasFirewall() && len(p.proxies) > 0 {
		r.Facts = append(r.Facts, sandbox.Fact{Subject: "proxy", Text: strings.Join(p.proxies, ", ") + ", from the engine's settings, and all that it forwards to"})
	}
	added := "none"
	if r.Capabilities = p.capabilities(); r.Capabilities != nil {
		added = strings.Join(r.Capabilities, ", ") + " and no AppArmor profile or SELinux label, for the daemon alone"
	} else {
		r.GatewayCost = "Its daemon gains the capabilities SYS_ADMIN and NET_ADMIN, and commands then reach only public hosts, by name."
	}
	r.Facts = append(r.Facts, sandbox.Fact{Subject: "added capabilities", Text: added})
	return r
}

// capabilities are those that are added to the engine's defaults.
func (p *place) capabilities() []string {
	if !p.NeedsGateway() {
		return nil
	}
	return []string{"SYS_ADMIN", "NET_ADMIN", "NET_RAW"} // Docker gives the last by default, and Podman does not
}

func (p *place) Start(ctx context.Context) error {
	// Another user's checkpoint pauses the container, and would be torn if we resumed it.
	for deadline := time.Now().Add(pausePatience); p.State == "paused"; time.Sleep(pauseCheck) {
		if time.Now().After(deadline) {
			return fmt.Errorf("it is paused: unless a checkpoint is being made, run %s unpause %s", p.driver.engine.Name(), containerName(p.Name))
		}
		now, err := p.driver.inspect(ctx, p.container)
		if err != nil {
			return err
		}
		p.State = now.State.Status
	}
	if p.State == sandbox.Running {
		return nil
	}
	if err := cmp.Or(p.checkLoginsHidden(), p.makeDataPoint(), p.makeAgentCache()); err != nil {
		return err
	}
	if _, err := p.driver.engine.Run(ctx, "start", p.container); err != nil {
		return err
	}
	p.State, p.justStarted = sandbox.Running, true
	return nil
}

func (p *place) Stop(ctx context.Context) error {
	_, err := p.driver.engine.Run(ctx, "stop", p.container)
	return err
}
