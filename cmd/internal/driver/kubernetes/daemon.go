package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/kubeapi"
	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/preset"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/image/store"
	"a13n-sandbox/proto/client"
)

// maxImageBytes bounds what a pod says of its image's variables, which must fit in a Secret twice.
const maxImageBytes = 256 << 10

func (p pod) paths() guest.Paths {
	return guest.Paths{State: p.in(launch.PodState), Roots: p.in(launch.PodRoots), History: p.in(launch.PodHistory, historyName)}
}

// settings returns those of r's daemon.
func (p pod) settings(r sandbox.Record, commands guest.Commands) (envd.Settings, error) {
	r.HasGateway = hasGateway(r.Spec)
	s, err := guest.Settings(r, p.paths(), &commands)
	if r.HasGateway {
		s.Reach = envd.ReachPublic
	}
	if !r.IsOnce() {
		s.AuditLog = "-" // the container's log, which no command can change
	}
	return s, err
}

// start returns once the daemon listens. Only a gateway gets the proxies that the cluster has given the pod, which found is.
func (p pod) start(ctx context.Context, found *kubeapi.Pod, s envd.Settings, isFresh bool) error {
	variables, err := s.Variables()
	if err != nil {
		return err
	}
	for _, added := range containerIn(found, sandboxName).Env {
		if s.Egress == envd.EgressControlled && strings.HasSuffix(strings.ToLower(added.Name), "_proxy") {
			variables = append(variables, added.Name+"="+added.Value)
		}
	}
	err = p.tell(ctx, launch.Order{Verb: launch.Start, Socket: s.Socket, Entry: &launch.Entry{Format: launch.EntryFormat, Variables: variables, IsFresh: isFresh}})
	if err != nil && ctx.Err() == nil {
		if log, _ := p.api.Log(ctx, p.Name, sandboxName, 3, maxImageBytes); guest.OwnWords(log) != "" {
			return fmt.Errorf("%w: %s", err, guest.OwnWords(log))
		}
	}
	return err
}

func (p pod) stop(ctx context.Context) error { return p.tell(ctx, launch.Order{Verb: launch.Stop}) }

// survey returns what the pod's image says about commands. found is the pod.
func (p pod) survey(ctx context.Context, found *kubeapi.Pod) (guest.Commands, error) {
	printed := p.output(ctx, keeperName, launch.PodRead, keeperFiles+"/"+launch.PodImageFile)
	defer printed.Close()
	var image launch.Image
	if err := json.NewDecoder(io.LimitReader(printed, maxImageBytes)).Decode(&image); err != nil {
		return guest.Commands{}, fmt.Errorf("read the image's USER and variables: %w", err)
	} else if image.Format != launch.EntryFormat {
		return guest.Commands{}, errors.New("the setting kubernetes_image names the image of another release")
	}
	// A runtime starts in / if there is no WORKDIR.
	commands := guest.CommandsOf(strings.TrimPrefix(image.Directory, "/"), imageVariables(image.Env, found))
	commands.Account = envd.Account{UID: image.UID, GID: image.GID}
	return commands, nil
}

// imageVariables leaves out what the kubelet and the cluster's webhooks have added. The driver itself gives a container none.
func imageVariables(all []string, found *kubeapi.Pod) []string {
	added := slices.Concat(containerIn(found, installName).Env, containerIn(found, surveyName).Env)
	return slices.DeleteFunc(all, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name == "HOSTNAME" || strings.HasPrefix(name, "KUBERNETES_SERVICE_") || strings.HasPrefix(name, "KUBERNETES_PORT") ||
			slices.ContainsFunc(added, func(v kubeapi.Variable) bool { return v.Name == name })
	})
}

// provision runs a preset's own steps on our image, and returns the USER that it has. Their daemon runs commands as root,
// since a step may rename the account, and has the sandbox's network.
func (d *draft) provision(ctx context.Context, recipe *preset.Preset) (user string, _ error) {
	stages, err := recipe.Stages("", store.Config{Env: d.Pod.Env}, false)
	if err != nil {
		return "", err
	}
	last, r := stages[len(stages)-1], d.Record()
	d.Pod.Commands = guest.CommandsOf(last.Config.WorkingDir, last.Config.Env)
	if len(stages) == 1 {
		return last.Config.User, nil
	}
	r.Once, r.KeepsSteps, last.IsRemote = nil, false, true
	s, err := d.Pod.settings(r, guest.Commands{Directory: "/", Env: d.Pod.Env})
	if s.RuntimeDirectory += "-preset"; err == nil {
		err = d.Pod.start(ctx, d.found, s, false)
	}
	if err != nil {
		return "", err
	}
	err = last.Build(ctx, sandbox.ObserverOf(ctx).Build, func(steps func(*client.Session) error) error {
		link, err := d.Pod.dial(ctx, d.ID)
		if err != nil {
			return err
		}
		defer link.Close()
		session, err := r.OpenForSetup(ctx, link.Device)
		if err != nil {
			return err
		}
		return steps(session)
	})
	if err != nil && !r.ReachesAll() && ctx.Err() == nil {
		return "", fmt.Errorf("%w\nIn a pod a preset's steps have only the sandbox's own network: allow the hosts that they need, or use an image", err)
	} else if err != nil {
		return "", err
	}
	return last.Config.User, d.Pod.stop(ctx)
}

// accountOf looks a user up in the sandbox's files, before any command has run.
func (p pod) accountOf(ctx context.Context, user string) (envd.Account, error) {
	return envd.AccountOf(user, func(path string) (io.ReadCloser, error) { return p.output(ctx, sandboxName, launch.PodRead, path), nil })
}
