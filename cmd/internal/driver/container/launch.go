package container

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/sandbox"
)

// An origin is what a container starts from.
type origin struct {
	image string
	// daemon is the path of the one to bring in. If it is empty, a preset keeps its own.
	daemon string
	// keeper is the container whose trusted files to take, if commands have had a chance to change the image's.
	keeper string
	// trusted is the image whose trusted files to take, if no such container is left.
	trusted string
	// steps is the container whose history to take, if any.
	steps string
}

// launch starts a container for the sandbox. If it fails, the caller tidies up.
func (p *place) launch(ctx context.Context, from origin) error {
	variables, err := p.variables(from.daemon != "")
	if err != nil {
		return err
	}
	arguments, err := p.createArguments(from.image, variables)
	if err != nil {
		return err
	}
	if err := p.makeAgentCache(); err != nil {
		return err
	}
	arguments = append(p.hideDataFlags(ctx), arguments...)
	var filler string
	if p.daemonDirectory() != p.stateDirectory() {
		// The engine copies nothing to a read-only volume, so another container has it first. It goes with its last user.
		var remove func()
		if filler, remove, err = p.borrow(ctx, from.image, "--mount=type=volume,destination="+p.daemonDirectory()); err != nil {
			return err
		}
		defer remove()
		arguments = append([]string{"--volumes-from=" + filler + ":ro"}, arguments...)
	}
	// Cut short, the engine could make it after the caller has tidied up.
	made, err := p.driver.create(context.WithoutCancel(ctx), arguments)
	if err != nil {
		return err
	}
	sandbox.Step(ctx, "container made")
	p.container, p.proxies, p.State = made.ID, proxiesIn(made.Config.Env), made.State.Status
	if err := cmp.Or(p.checkLimits(made), p.checkOwnNetwork(made)); err != nil {
		return err
	}
	archives, err := p.trustedFiles(ctx, from, variables)
	for _, archive := range archives {
		if err == nil {
			err = p.driver.engine.Pipe(ctx, archive, nil, "cp", "-", cmp.Or(filler, made.ID)+":"+p.daemonDirectory())
		}
	}
	if err == nil && from.steps != "" {
		err = p.takeSteps(ctx, from.steps)
	}
	if err != nil {
		return err
	}
	if err := p.Start(ctx); err != nil {
		return fmt.Errorf("the sandbox %q does not start: %w", p.Name, err)
	}
	return nil
}

// createArguments are the whole of what a sandbox is given.
func (p *place) createArguments(image string, variables []string) ([]string, error) {
	hostname, command := sandbox.HostName(p.Name), []string{image, "daemon"}
	if p.IsOnce() {
		hostname = "sandbox"
	}
	arguments := []string{"--name=" + p.draftName(), "--hostname=" + hostname, "--user=0:0", "--entrypoint=" + p.trustedFile(daemonName)}
	if p.root != nil {
		arguments = slices.Concat(arguments, []string{"--workdir=/", "--stop-signal=SIGTERM"}, p.root.blanks())
		command = []string{image, launch.EnterCommand, p.trustedFile(entryName)}
	}
	if p.root != nil || p.hasFirewall() {
		arguments = append(arguments, "--no-healthcheck") // it would run outside the Session, and before a firewall's rules
	}
	add := func(flag string, values ...string) {
		for _, value := range values {
			arguments = append(arguments, "--"+flag+"="+value)
		}
	}
	labels, err := p.labels()
	add("label", labels...)
	add("mount", "type=volume,destination="+p.stateDirectory())
	add("mount", p.stepVolumes()...)
	add("env", p.environmentFor(variables)...)
	if !p.IsOnce() {
		arguments = append(arguments, auditFlags()...)
	}
	if p.Network == sandbox.NetworkNone {
		add("network", "none")
	}
	if p.hasFirewall() && !p.NeedsGateway() {
		add("cap-drop", "NET_RAW", "NET_ADMIN") // a packet socket passes no rule, and an engine can be set to give both
	}
	if p.NeedsGateway() {
		add("cap-add", p.capabilities()...)
		add("security-opt", "apparmor=unconfined") // the default profile refuses every mount
	}
	if p.NeedsGateway() || p.Home != sandbox.HomeNone {
		// SELinux lets a container neither mount nor read a home. Relabelling the home would lock sshd out of it.
		add("security-opt", "label=disable")
	}
	if p.Home != sandbox.HomeNone {
		add("mount", bindMount(p.HomeDirectory, sandbox.HomePath, p.Home == sandbox.HomeReadOnly))
	}
	if p.AgentCache != "" {
		add("mount", bindMount(p.AgentCache, sandbox.AgentsPath, true))
	}
	return slices.Concat(arguments, p.limitFlags(), command), err
}

func bindMount(source, destination string, readOnly bool) string {
	fields := []string{"type=bind", "source=" + source, "destination=" + destination}
	if readOnly {
		fields = append(fields, "readonly")
	}
	return mountOf(fields)
}

// mountOf is CSV, so that a comma or a quote stays part of its path.
func mountOf(fields []string) string {
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // a Builder cannot fail
	return strings.TrimSuffix(line.String(), "\n")
}

// remove ends containers at once, and takes their state volumes with them.
func (d *Driver) remove(ctx context.Context, containers ...string) error {
	_, err := d.engine.Run(ctx, append([]string{"rm", "--force", "--volumes"}, containers...)...)
	return err
}
