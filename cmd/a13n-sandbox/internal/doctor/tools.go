package doctor

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/engine"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A tool is a program that sandboxes can be run with.
type tool struct {
	name string
	// question makes it print a version, and fails unless it could do its work.
	question []string
	install  string
	// failures are the complaints that prove it unusable. Any other proves nothing.
	failures []failure
}

type failure struct{ complaint, remedy string }

const startDocker = "start the Docker engine, or point DOCKER_HOST at one that runs"

var tools = []tool{
	{
		name: "docker", question: []string{"version", "--format", "{{.Server.Version}}"}, install: "install Docker",
		failures: []failure{
			{"permission denied", "join the group docker and log in again, or use rootless Docker"},
			{"cannot connect to the docker daemon", startDocker},
			{"failed to connect to the docker api", startDocker},
		},
	},
	{
		name: "podman", question: []string{"info", "--format", "{{.Version.Version}}"}, install: "install Podman",
		failures: []failure{{"unable to connect to podman", "start Podman's service or machine: podman machine start"}},
	},
	{name: "devcontainer", question: []string{"--version"}, install: engine.InstallDevcontainer},
}

func (t tool) check(ctx context.Context) *eipv1.Facility {
	cmd := exec.CommandContext(ctx, t.name, t.question...)
	cmd.WaitDelay = time.Second
	version, err := cmd.Output()
	switch {
	case err == nil:
		return available(t.name, "version "+string(version))
	case errors.Is(err, exec.ErrNotFound):
		return missing(t.name, "it is not on PATH", t.install)
	case ctx.Err() != nil:
		return unknown(t.name, "it did not answer in time")
	}
	failed, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return unknown(t.name, err.Error())
	}
	complaint := string(failed.Stderr)
	for _, known := range t.failures {
		if strings.Contains(strings.ToLower(complaint), known.complaint) {
			return missing(t.name, complaint, known.remedy)
		}
	}
	return unknown(t.name, err.Error()+" "+complaint)
}
