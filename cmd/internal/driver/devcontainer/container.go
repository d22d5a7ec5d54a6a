package devcontainer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"a13n-sandbox/cmd/internal/child"
)

// runLabel marks a container with the run that made it.
const runLabel = "a13n-sandbox.do"

//go:embed janitor.sh
var janitorScript string

// A container is one run's.
type container struct {
	*layout
	runID string
	// lease keeps the janitor waiting for as long as any process has it open.
	lease *os.File
	// remove returns once the janitor has done its work. It may be called again.
	remove func() error
	// made is valid after up.
	made outcome
}

// An outcome is what `devcontainer up` prints.
type outcome struct {
	ID        string `json:"containerId"`
	User      string `json:"remoteUser"`
	Workspace string `json:"remoteWorkspaceFolder"`
	// These two tell of a failure.
	Description string `json:"description"`
	Message     string `json:"message"`
}

// reserve starts the janitor before there is anything to remove. As a process of its own, it outlives a SIGKILL of this one.
func (l *layout) reserve() (*container, error) {
	c := &container{layout: l, runID: strings.ToLower(rand.Text())}
	waiting, lease, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer waiting.Close()
	var said tail
	janitor := exec.Command("/bin/sh", "-c", janitorScript, "janitor", l.engine.Program, runLabel+"="+c.runID, c.composeProject(), c.devcontainerID())
	janitor.Stdin, janitor.Stderr = waiting, &said
	child.Detach(janitor)
	if err := janitor.Start(); err != nil {
		_ = lease.Close()
		return nil, err
	}
	c.lease = lease
	c.remove = sync.OnceValue(func() error {
		_, _ = lease.WriteString("\n") // a stray holder of the lease must not keep it waiting
		_ = lease.Close()
		if janitor.Wait() != nil {
			return fmt.Errorf("the dev container with the label %s=%s may be left: %s", runLabel, c.runID, said.lastLines(1))
		}
		return nil
	})
	return c, nil
}

// composeProject keeps Compose from taking the user's running services for this run's.
func (c *container) composeProject() string { return "a13n-sandbox-do-" + c.runID }

// devcontainerID is ${devcontainerId} by the specification: a hash of the labels. Features name volumes after it.
func (c *container) devcontainerID() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "{%q:%q}", runLabel, c.runID))
	return fmt.Sprintf("%052s", new(big.Int).SetBytes(sum[:]).Text(32))
}

// cliCommand prepares a command of the CLI, which ctx kills along with all that it has started.
func (c *container) cliCommand(ctx context.Context, verb string, more ...string) *exec.Cmd {
	argv := c.arguments(verb, c.runID, more...)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = c.project.folder
	cmd.Env = append(cmd.Environ(), "COMPOSE_PROJECT_NAME="+c.composeProject())
	child.Shield(cmd)
	cmd.Cancel = func() error { return child.KillGroup(cmd.Process) }
	return cmd
}

// up builds and starts the container, and runs the project's lifecycle commands.
func (c *container) up(ctx context.Context, progress io.Writer) error {
	var printed, log tail
	cmd := c.cliCommand(ctx, "up", append(c.lockFlags(ctx), c.daemonMount())...)
	cmd.Stdout, cmd.Stderr = &printed, io.MultiWriter(&log, progress)
	cmd.ExtraFiles = []*os.File{c.lease} // should we die, it may yet make a container
	cmd.WaitDelay = 5 * time.Second      // an initializeCommand may leave something running
	err := cmd.Run()
	_ = json.Unmarshal([]byte(printed.lastLines(1)), &c.made) // without one, the log tells
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case cmd.ProcessState != nil && cmd.ProcessState.Success() && c.made.ID != "":
		return nil
	}
	cause := cmp.Or(c.made.Description, c.made.Message, fmt.Sprint(err))
	if strings.Contains(cause+c.made.Message, lockMismatch) {
		return errors.New("the project's lock file does not match its features, and a run changes no such file: update it with devcontainer upgrade")
	}
	if progress == io.Discard {
		cause += "\n" + log.lastLines(40)
	}
	return fmt.Errorf("devcontainer up: %s", cause)
}

// A tail keeps the end of what is written to it.
type tail struct {
	// keep is how many bytes, or zero for enough to explain a failure.
	keep int
	kept []byte
}

func (t *tail) Write(p []byte) (int, error) {
	keep := cmp.Or(t.keep, 16<<10)
	t.kept = append(t.kept, p...)
	t.kept = t.kept[max(0, len(t.kept)-keep):]
	return len(p), nil
}

// lastLines leaves out the CLI's stack traces.
func (t *tail) lastLines(count int) string {
	var lines []string
	for line := range bytes.Lines(t.kept) {
		if text := strings.TrimRight(string(line), "\r\n"); text != "" && !strings.HasPrefix(text, "    at ") {
			lines = append(lines, text)
		}
	}
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}
