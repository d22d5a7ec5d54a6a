package devcontainer

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/sandbox"
)

// daemonDirectory is a volume of the run's own, since the container's root may be read-only.
const daemonDirectory = "/.a13n-envd"

// maxEnvironmentBytes is what Linux takes in all of a program's variables.
const maxEnvironmentBytes = 6 << 20

// daemonMount has a name by which the janitor finds it.
func (c *container) daemonMount() string {
	return "--mount=type=volume,source=a13n-envd-" + c.devcontainerID() + ",target=" + daemonDirectory
}

// startDaemon runs it as the project's user. The project's variables go to the command over EIP, which keeps them out of every argv.
func (c *container) startDaemon(ctx context.Context, daemon string) (*sandbox.Link, error) {
	if err := c.copyIn(ctx, daemon); err != nil {
		return nil, err
	}
	environment, err := c.readEnvironment(ctx)
	if err != nil {
		return nil, err
	}
	settings, err := envd.Settings{
		DeviceID: "devcontainer", RuntimeDirectory: daemonDirectory + "/shared/run", Directory: "/",
		LongestCommand: c.once.Timeout, Bounds: c.bounds, LogLevel: "error",
	}.Variables()
	if err != nil {
		return nil, err
	}
	words := slices.Concat([]string{"sh"}, settings, []string{"PATH=" + cmp.Or(c.once.Variables["PATH"], environment["PATH"]), daemonDirectory + "/a13n-envd"})
	// Without env -i, an image's own settings for a13n-envd would hold.
	cmd := c.engine.Command(context.WithoutCancel(ctx), c.shell(`command -p env -i "$@"`, words...)...)
	device, err := envd.Start(ctx, cmd, envd.Newest)
	if err != nil {
		return nil, fmt.Errorf("start a13n-envd in the dev container: %w", err)
	}
	stage := sandbox.Stage{Directory: sandbox.Resolve(c.made.Workspace, c.directory), Environment: environment}
	return &sandbox.Link{Device: device, Stage: stage}, nil
}

func (c *container) copyIn(ctx context.Context, daemon string) error {
	program, err := os.ReadFile(daemon)
	if err != nil {
		return err
	}
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	// A Buffer cannot fail.
	_ = archive.WriteHeader(&tar.Header{Name: "shared/", Typeflag: tar.TypeDir, Mode: 0o1777})
	_ = archive.WriteHeader(&tar.Header{Name: "a13n-envd", Mode: 0o755, Size: int64(len(program))})
	_, _ = archive.Write(program)
	_ = archive.Close()
	return c.engine.Pipe(ctx, &packed, nil, "cp", "-", c.made.ID+":"+daemonDirectory)
}

// readEnvironment returns the variables that the project gives to a command.
// It takes those that the shell was started with: a shell drops the names that it cannot use.
func (c *container) readEnvironment(ctx context.Context) (map[string]string, error) {
	// By a file, since the CLI can lose the end of what a command prints.
	const file = daemonDirectory + "/shared/environment"
	var said tail
	cmd := c.cliCommand(ctx, "exec", "--container-id="+c.made.ID, "/bin/sh", "-c", `umask 77; command -p cat /proc/$$/environ >"$0" || exit`, file)
	cmd.Stderr = &said
	if err := cmd.Run(); err != nil {
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("devcontainer exec: %w\n%s", err, said.lastLines(40)))
	}
	printed := tail{keep: maxEnvironmentBytes}
	if err := c.engine.Pipe(ctx, nil, &printed, c.shell(`command -p cat "$0" && command -p rm "$0"`, file)...); err != nil {
		return nil, err
	}
	environment := envd.CommandVariables(strings.Split(string(printed.kept), "\x00"))
	delete(environment, "PWD")
	return environment, nil
}

// shell returns the engine's arguments that run script as the project's user.
func (c *container) shell(script string, args ...string) []string {
	return append([]string{"exec", "--interactive", "--user=" + c.made.User, c.made.ID, "/bin/sh", "-c", script}, args...)
}
