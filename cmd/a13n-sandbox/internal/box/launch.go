package box

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"strings"
	"time"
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

// cleanUpPatience bounds work that must be finished although the user has given up.
const cleanUpPatience = time.Minute

// An origin is what a container starts from.
type origin struct {
	image string
	// keeper is the container whose trusted files to take, if commands have had a chance to change the image's.
	keeper string
	// trusted is the image whose trusted files to take, if no such container is left.
	trusted string
}

// launch starts a container for the sandbox and opens its Session. If it fails, it leaves nothing.
func (s *Sandbox) launch(ctx context.Context, name string, from origin) (_ *Sandbox, err error) {
	arguments, err := s.createArguments(name, from.image)
	if err != nil {
		return nil, err
	}
	var filler string
	if s.hasFirewall() {
		// The engine copies nothing to a read-only volume, so another container has it first. It goes with its last user.
		var remove func()
		if filler, remove, err = s.borrow(ctx, from.image, "--mount=type=volume,destination="+daemonVolume); err != nil {
			return nil, err
		}
		defer remove()
		arguments = append([]string{"--volumes-from=" + filler + ":ro"}, arguments...)
	}
	// Cut short, this would leave a container whose ID nobody knows.
	made, err := s.manager.create(context.WithoutCancel(ctx), arguments)
	if err != nil {
		return nil, err
	}
	next := *s
	next.container, next.proxies, next.Err = made.ID, proxiesIn(made.Config.Env), nil
	defer func() {
		if err != nil {
			ctx, cancel := regardless(ctx)
			defer cancel()
			err = errors.Join(err, s.manager.remove(ctx, next.container))
		}
	}()
	if err := cmp.Or(next.checkLimits(made), next.checkOwnNetwork(made)); err != nil {
		return nil, err
	}
	if err := next.copyTrusted(ctx, from, cmp.Or(filler, made.ID)); err != nil {
		return nil, err
	}
	next.State = "created"
	connection, err := next.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	// A checkpoint of an earlier release may have another account, and must open all the same.
	if s.Home != HomeNone && from.keeper == "" && from.trusted == "" {
		if err := s.checkReadable(ctx, connection.Session); err != nil {
			return nil, err
		}
	}
	return &next, nil
}

func regardless(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanUpPatience)
}

// createArguments are the whole of what a sandbox is given.
func (s *Sandbox) createArguments(name, image string) ([]string, error) {
	arguments := []string{"--name=" + name, "--hostname=" + slug(s.Name), "--user=0:0", "--entrypoint=" + s.daemon()}
	add := func(flag string, values ...string) {
		for _, value := range values {
			arguments = append(arguments, "--"+flag+"="+value)
		}
	}
	labels, err := s.labels()
	add("label", labels...)
	add("mount", "type=volume,destination="+stateVolume)
	add("env",
		"A13N_ENVD_TRANSPORT=grpc",
		"A13N_ENVD_GRPC_SOCKET="+stateVolume+"/envd.sock",
		"A13N_ENVD_STATE_DIR="+stateVolume,
		"A13N_ENVD_RUNTIME_DIR="+stateVolume+"/run",
		"A13N_ENVD_DEVICE_ID="+s.ID,
		"A13N_ENVD_LOG_LEVEL=warn", // the engine keeps the log for as long as the sandbox lives
	)
	if s.Network == NetworkNone {
		add("network", "none")
	}
	if s.hasFirewall() {
		add("cap-drop", "NET_RAW", "NET_ADMIN")           // a packet socket passes no rule, and an engine can be set to give both
		arguments = append(arguments, "--no-healthcheck") // it would run before the rules are in place
	}
	if s.egress() != nil {
		add("cap-add", s.Capabilities()...)
		add("security-opt", "apparmor=unconfined") // the default profile refuses every mount
		add("env", "A13N_ENVD_EGRESS_MODE=controlled", "SSL_CERT_FILE="+trustedRoots, "SSL_CERT_DIR="+stateVolume+"/none")
		add("env", RangesVariable+"="+joinRanges(s.PrivateRanges, ","))
	}
	if s.egress() != nil || s.Home != HomeNone {
		// SELinux lets a container neither mount nor read a home. Relabelling the home would lock sshd out of it.
		add("security-opt", "label=disable")
	}
	if s.Home != HomeNone {
		add("mount", bindMount(s.HomeDirectory, HomePath, s.Home == HomeReadOnly))
	}
	return append(append(arguments, s.limitFlags()...), image, "daemon"), err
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
func (s *Sandbox) copyTrusted(ctx context.Context, from origin, to string) error {
	pristine := s.container
	if from.trusted != "" {
		borrowed, remove, err := s.borrow(ctx, from.trusted)
		if err != nil {
			return err
		}
		defer remove()
		pristine = borrowed
	}
	sources := []string{pristine + ":" + imageDaemon, pristine + ":" + imageRoots}
	if from.keeper != "" {
		sources = []string{from.keeper + ":" + s.daemon(), from.keeper + ":" + trustedRoots}
	}
	if s.egress() == nil {
		sources = sources[:1]
	}
	for _, source := range sources {
		// Not a pipe: the engine serves one copy of a container at a time.
		var archive bytes.Buffer
		if err := s.manager.engine.Pipe(ctx, nil, &archive, "cp", source, "-"); err != nil {
			return fmt.Errorf("the image must be derived from a13n-sandbox's: %w", err)
		}
		if err := s.manager.engine.Pipe(ctx, &archive, nil, "cp", "-", to+":"+s.daemonDirectory()); err != nil {
			return err
		}
	}
	return nil
}

// remove ends containers at once, and takes their state volumes with them.
func (m *Manager) remove(ctx context.Context, containers ...string) error {
	_, err := m.engine.Run(ctx, append([]string{"rm", "--force", "--volumes"}, containers...)...)
	return err
}
