package container

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
)

// Root in a sandbox can rewrite its file system, and a checkpoint keeps that. So what the
// daemon must trust is copied, before anything has run, to a volume that no checkpoint or
// export includes, and that a Session with a network policy cannot see. A public sandbox
// has its daemon in daemonVolume instead.
const (
	stateVolume  = "/var/lib/a13n-envd"
	trustedRoots = stateVolume + "/ca-certificates.crt"

	imageDaemon = "/usr/local/bin/a13n-envd"
	imageRoots  = "/etc/ssl/certs/ca-certificates.crt"
)

// An origin is what a container starts from.
type origin struct {
	image string
	// keeper is the container whose trusted files to take, if commands have had a chance to change the image's.
	keeper string
	// trusted is the image whose trusted files to take, if no such container is left.
	trusted string
}

// launch starts a container for the sandbox. If it fails, the caller tidies up.
func (p *place) launch(ctx context.Context, from origin) error {
	arguments, err := p.createArguments(p.draftName(), from.image)
	if err != nil {
		return err
	}
	var filler string
	if p.hasFirewall() {
		// The engine copies nothing to a read-only volume, so another container has it first. It goes with its last user.
		var remove func()
		if filler, remove, err = p.borrow(ctx, from.image, "--mount=type=volume,destination="+daemonVolume); err != nil {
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
	if err := p.copyTrusted(ctx, from, cmp.Or(filler, made.ID)); err != nil {
		return err
	}
	if err := p.Start(ctx); err != nil {
		return fmt.Errorf("the sandbox %q does not start: %w", p.Name, err)
	}
	return nil
}

// createArguments are the whole of what a sandbox is given.
func (p *place) createArguments(name, image string) ([]string, error) {
	arguments := []string{"--name=" + name, "--hostname=" + sandbox.HostName(p.Name), "--user=0:0", "--entrypoint=" + p.daemon()}
	add := func(flag string, values ...string) {
		for _, value := range values {
			arguments = append(arguments, "--"+flag+"="+value)
		}
	}
	labels, err := p.labels()
	add("label", labels...)
	add("mount", "type=volume,destination="+stateVolume)
	add("env",
		"A13N_ENVD_TRANSPORT=grpc",
		"A13N_ENVD_GRPC_SOCKET="+stateVolume+"/envd.sock",
		"A13N_ENVD_STATE_DIR="+stateVolume,
		"A13N_ENVD_RUNTIME_DIR="+stateVolume+"/run",
		"A13N_ENVD_DEVICE_ID="+p.ID,
		"A13N_ENVD_LOG_LEVEL=warn", // the engine keeps the log for as long as the sandbox lives
	)
	if p.Network == sandbox.NetworkNone {
		add("network", "none")
	}
	if p.hasFirewall() {
		add("cap-drop", "NET_RAW", "NET_ADMIN")           // a packet socket passes no rule, and an engine can be set to give both
		arguments = append(arguments, "--no-healthcheck") // it would run before the rules are in place
	}
	if p.NeedsGateway() {
		add("cap-add", p.capabilities()...)
		add("security-opt", "apparmor=unconfined") // the default profile refuses every mount
		add("env", "A13N_ENVD_EGRESS_MODE=controlled", "SSL_CERT_FILE="+trustedRoots, "SSL_CERT_DIR="+stateVolume+"/none")
		add("env", sandbox.RangesVariable+"="+sandbox.JoinRanges(p.PrivateRanges, ","))
	}
	if p.NeedsGateway() || p.Home != sandbox.HomeNone {
		// SELinux lets a container neither mount nor read a home. Relabelling the home would lock sshd out of it.
		add("security-opt", "label=disable")
	}
	if p.Home != sandbox.HomeNone {
		add("mount", bindMount(p.HomeDirectory, sandbox.HomePath, p.Home == sandbox.HomeReadOnly))
	}
	return append(append(arguments, p.limitFlags()...), image, "daemon"), err
}

// bindMount is CSV, so that a comma or a quote stays part of its path.
func bindMount(source, destination string, readOnly bool) string {
	fields := []string{"type=bind", "source=" + source, "destination=" + destination}
	if readOnly {
		fields = append(fields, "readonly")
	}
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // a Builder cannot fail
	return strings.TrimSuffix(line.String(), "\n")
}

// copyTrusted fills the daemon's volume of a sandbox that has never run, through the container to.
func (p *place) copyTrusted(ctx context.Context, from origin, to string) error {
	pristine := p.container
	if from.trusted != "" {
		borrowed, remove, err := p.borrow(ctx, from.trusted)
		if err != nil {
			return err
		}
		defer remove()
		pristine = borrowed
	}
	sources := []string{pristine + ":" + imageDaemon, pristine + ":" + imageRoots}
	if from.keeper != "" {
		sources = []string{from.keeper + ":" + p.daemon(), from.keeper + ":" + trustedRoots}
	}
	if !p.NeedsGateway() {
		sources = sources[:1]
	}
	for _, source := range sources {
		// Not a pipe: the engine serves one copy of a container at a time.
		var archive bytes.Buffer
		if err := p.driver.engine.Pipe(ctx, nil, &archive, "cp", source, "-"); err != nil {
			return fmt.Errorf("the image must be derived from a13n-sandbox's: %w", err)
		}
		if err := p.driver.engine.Pipe(ctx, &archive, nil, "cp", "-", to+":"+p.daemonDirectory()); err != nil {
			return err
		}
	}
	return nil
}

// remove ends containers at once, and takes their state volumes with them.
func (d *Driver) remove(ctx context.Context, containers ...string) error {
	_, err := d.engine.Run(ctx, append([]string{"rm", "--force", "--volumes"}, containers...)...)
	return err
}
