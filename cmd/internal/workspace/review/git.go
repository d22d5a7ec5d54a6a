package review

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// A git runs the user's own Git, with the user's own settings. It runs no hook, and reaches no remote.
type git struct {
	directory string
	variables []string
}

// repositoryVariables would point Git away from the project, as they do when we are run from a hook.
var repositoryVariables = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE", "GIT_PREFIX"}

func (g git) run(ctx context.Context, stdin io.Reader, stdout io.Writer, arguments ...string) error {
	var settings []string
	for _, setting := range []string{"core.hooksPath=" + os.DevNull, "core.fsmonitor=", "core.splitIndex=false", "core.sparseCheckout=false", "protocol.allow=never"} {
		settings = append(settings, "-c", setting)
	}
	cmd, complaint := exec.CommandContext(ctx, "git", append(settings, arguments...)...), new(excerpt)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = g.directory, stdin, stdout, complaint
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(repositoryVariables, name)
	})
	cmd.Env = append(append(cmd.Env, "GIT_NO_LAZY_FETCH=1", "GIT_NO_REPLACE_OBJECTS=1"), g.variables...)
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("git %s: %w: %q", arguments[0], err, complaint)
	}
	return nil
}

// ask returns the output without its last newline.
func (g git) ask(ctx context.Context, input string, arguments ...string) (string, error) {
	var output bytes.Buffer
	err := g.run(ctx, strings.NewReader(input), &output, arguments...)
	return strings.TrimSuffix(output.String(), "\n"), err
}

func (g git) has(ctx context.Context, commit string) bool {
	_, err := g.ask(ctx, "", "cat-file", "-e", commit+"^{commit}")
	return commit != "" && err == nil
}

// A head is what the user has checked out. It is zero without a repository, a commit or Git.
type head struct {
	Commit string
	// Branch is a full name, or "HEAD" for none.
	Branch string
}

func headOf(ctx context.Context, project string) head {
	if !slices.ContainsFunc(append(parentsOf(project), project), func(tree string) bool { return exists(tree + "/.git") }) {
		return head{}
	}
	// A project's configuration can include a FIFO.
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	output, err := git{directory: project}.ask(ctx, "", "rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--")
	if lines := strings.Split(output, "\n"); err == nil && len(lines) >= 2 {
		return head{lines[0], lines[1]}
	}
	return head{}
}

// connect runs two programs, and gives the output of the first to the second.
func connect(produce func(io.Writer) error, consume func(io.Reader) error) error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	produced := make(chan error, 1)
	go func() {
		err := produce(writer)
		_ = writer.Close() // a pipe has nothing to flush
		produced <- err
	}()
	err = consume(reader)
	_ = reader.Close() // frees produce
	if failure := <-produced; err != nil && failure != nil {
		return fmt.Errorf("%w; %w", err, failure)
	} else if failure != nil {
		return failure
	}
	return err
}
