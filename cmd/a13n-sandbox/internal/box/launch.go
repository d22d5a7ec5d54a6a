package box

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Root in a sandbox can rewrite its file system, and a checkpoint keeps that. So what the
// daemon must trust is copied, before anything has run, to a volume that no checkpoint or
// export includes, and that a Session with a network policy cannot see.
const (
	stateVolume   = "/var/lib/a13n-envd"
	trustedDaemon = stateVolume + "/a13n-envd"
	trustedRoots  = stateVolume + "/ca-certificates.crt"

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
}

// launch starts a container for the sandbox and opens its Session. If it fails, it leaves nothing.
func (s *Sandbox) launch(ctx context.Context, name string, from origin) (_ *Sandbox, err error) {
	arguments, err := s.createArguments(name, from.image)
	if err != nil {
		return nil, err
	}
	// Cut short, this would leave a container whose ID nobody knows.
	made, err := s.manager.create(context.WithoutCancel(ctx), arguments)
	if err != nil {
		return nil, err
	}
	next := *s
	next.container = made.ID
	defer func() {
		if err != nil {
			ctx, cancel := regardless(ctx)
			defer cancel()
			err = errors.Join(err, s.manager.remove(ctx, next.container))
		}
	}()
	if err := next.checkLimits(made); err != nil {
		return nil, err
	}
	if err := next.copyTrusted(ctx, from.keeper); err != nil {
		return nil, err
	}
	next.State = "created"
	connection, err := next.Connect(ctx)
	if err != nil {
		return nil, err
	}
	connection.Close()
	return &next, nil
}

func regardless(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanUpPatience)
}

// createArguments are the whole of what a sandbox is given.
func (s *Sandbox) createArguments(name, image string) ([]string, error) {
	arguments := []string{"--name=" + name, "--hostname=" + slug(s.Name), "--user=0:0", "--entrypoint=" + trustedDaemon}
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
	if s.MemoryBytes != 0 {
		add("memory", strconv.FormatUint(s.MemoryBytes, 10))
		add("memory-swap", strconv.FormatUint(s.MemoryBytes, 10)) // which counts the memory too, so there is no swap
	}
	if s.Millicores != 0 {
		add("cpus", fmt.Sprintf("%d.%03d", s.Millicores/1000, s.Millicores%1000))
	}
	if s.PIDs != 0 {
		add("pids-limit", strconv.FormatUint(s.PIDs, 10))
	}
	return append(arguments, image, "daemon"), err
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

// checkLimits is needed because an engine drops, with only a warning, what its kernel cannot enforce.
func (s *Sandbox) checkLimits(made *container) error {
	for _, limit := range []struct {
		name  string
		asked uint64
		got   int64
	}{
		{"memory", s.MemoryBytes, made.HostConfig.Memory},
		{"CPUs", s.Millicores, made.HostConfig.NanoCpus / 1e6},
		{"processes", s.PIDs, made.HostConfig.PidsLimit},
	} {
		if limit.asked != 0 && (limit.got <= 0 || uint64(limit.got) > limit.asked) {
			return fmt.Errorf("%s cannot limit %s on this machine: its cgroups lack the controller", s.manager.engine.Name(), limit.name)
		}
	}
	return nil
}

// copyTrusted fills the volume of a container that has never run, from keeper's or else from its own image.
func (s *Sandbox) copyTrusted(ctx context.Context, keeper string) error {
	sources := []string{s.container + ":" + imageDaemon, s.container + ":" + imageRoots}
	if keeper != "" {
		sources = []string{keeper + ":" + trustedDaemon, keeper + ":" + trustedRoots}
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
		if err := s.manager.engine.Pipe(ctx, &archive, nil, "cp", "-", s.container+":"+stateVolume); err != nil {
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
