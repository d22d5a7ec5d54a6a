// Package run runs a command in a Session as if it were this program: input,
// output, signals, the terminal and the exit code all pass through.
package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/tty"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/sharedfile"
)

// PickShell begins a script. It leaves $SHELL as the account's, unless that only refuses logins.
const PickShell = `case $SHELL in ''|*/nologin|*/false) SHELL=$(command -v bash || echo /bin/sh); export SHELL; esac; `

// A Command is what to run, and how.
type Command struct {
	// Argv starts with a bare name, or a path that may be relative to Directory.
	Argv []string
	// Variables are NAME=VALUE, or a NAME whose value is this program's.
	Variables []string
	// Directory is relative to the Session's working directory.
	Directory string
	// Timeout is zero for none.
	Timeout  time.Duration
	Terminal bool
	// Attach is the handle of a terminal to come back to, in place of starting Argv. It needs Terminal.
	Attach string
	// KeepBackground lets what the command starts in the background outlive it. It needs extensions.
	KeepBackground bool
	// Limits may be nil. Timeout replaces its wall time.
	Limits *eipv1.CommandLimits
	// Stdout and Stderr default to this program's.
	Stdout, Stderr io.Writer
}

// Register adds --env, --timeout and --tty.
func (c *Command) Register(flags *pflag.FlagSet) {
	c.RegisterEnv(flags)
	flags.DurationVar(&c.Timeout, "timeout", 0, "kill the command after this long, such as 90s or 10m")
	flags.BoolVarP(&c.Terminal, "tty", "t", false, "run the command on a terminal")
}

// RegisterEnv adds only --env.
func (c *Command) RegisterEnv(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&c.Variables, "env", "e", nil, "set `NAME=VALUE` for the command; NAME alone passes yours on")
}

// Check finds what is wrong with the flags, before a sandbox is started for nothing.
func (c *Command) Check() error {
	if c.Timeout < 0 {
		return errors.New("--timeout must not be negative")
	}
	_, err := c.environment()
	return err
}

// Run returns nil if the command succeeds, and an [*exit.Error] if it ends
// otherwise. ctx is the one that came with signals, or one derived from it.
func (c *Command) Run(ctx context.Context, session *client.Session, signals *Signals) error {
	request, err := c.request(session.Descriptor().GetWorkingDirectory())
	if err != nil {
		return err
	}
	if err := checkDirectory(ctx, session, c.Directory, request.GetCwd()); err != nil {
		return err
	}
	streams := client.Streams{Stdin: stdin{}, Stdout: cmp.Or[io.Writer](c.Stdout, os.Stdout), Stderr: cmp.Or[io.Writer](c.Stderr, os.Stderr)}
	var local *terminal
	if c.Terminal {
		signals.LeaveToTerminal()
		if local, err = takeTerminal(ctx); err != nil {
			return err
		}
		defer local.release()
		request.Terminal, streams.Gap = size(), markGap
	}
	process, err := signals.start(func() (*client.Process, error) { return c.start(ctx, session, request, streams) })
	if err != nil {
		return err
	}
	if c.Terminal {
		local.passResizes(process)
	}
	ended, err := process.Wait()
	switch {
	case sharedfile.IsUnread(err) && !errors.Is(err, client.ErrDisconnected):
		return exit.KilledBy(syscall.SIGPIPE) // silently, as in any pipeline
	case c.Terminal && errors.Is(err, client.ErrDisconnected):
		return &LeftError{err, process.Handle()}
	case err != nil:
		return err
	default:
		return ExitLike(ended)
	}
}

func (c *Command) start(ctx context.Context, session *client.Session, request *eipv1.CommandRequest, streams client.Streams) (*client.Process, error) {
	if c.Attach != "" {
		process, err := session.AttachTerminal(ctx, c.Attach, streams)
		if err == nil {
			_ = process.Resize(ctx, request.GetTerminal()) // a lost connection shows in Wait
		}
		return process, err
	}
	process, err := session.Start(ctx, request, streams)
	if err != nil {
		return nil, ExplainRefusal(ctx, session, c.program(request.GetCwd()), err)
	}
	return process, nil
}

// stdin is this program's. One that is not open for reading, as nohup leaves it, is empty.
type stdin struct{}

func (stdin) Read(p []byte) (int, error) {
	n, err := tty.Input().Read(p)
	if errors.Is(err, syscall.EBADF) {
		err = io.EOF
	}
	return n, err
}

// A LeftError is a lost connection, which has left a terminal running.
type LeftError struct {
	error
	Handle string
}

func (e *LeftError) Unwrap() error { return e.error }

// checkDirectory keeps a wrong directory from being reported as a missing program.
func checkDirectory(ctx context.Context, session *client.Session, given, resolved string) error {
	if given == "" {
		return nil
	}
	found, err := session.FileStat(ctx, &eipv1.FileStatParams{Path: resolved})
	if err != nil {
		return fmt.Errorf("cannot use the directory: %w", err)
	} else if found.GetInfo().GetKind() != eipv1.FileKind_DIRECTORY {
		return fmt.Errorf("%q is not a directory", resolved)
	}
	return nil
}

func (c *Command) request(workingDirectory string) (*eipv1.CommandRequest, error) {
	directory := sandbox.Resolve(workingDirectory, c.Directory)
	request := client.Argv(c.program(directory), c.Argv[1:]...)
	request.Cwd, request.Limits, request.KeepBackground = directory, c.Limits, c.KeepBackground
	if c.Timeout > 0 {
		request.Limits = cmp.Or(c.Limits, new(eipv1.CommandLimits))
		request.Limits.WallTimeMs = new(uint64(max(c.Timeout.Milliseconds(), 1)))
	}
	var err error
	request.Environment, err = c.environment()
	return request, err
}

// TerminalVariables returns those of this program's that say what its terminal can do.
func TerminalVariables() map[string]string {
	set := map[string]string{}
	for _, name := range []string{"TERM", "COLORTERM"} {
		if value := os.Getenv(name); value != "" {
			set[name] = value
		}
	}
	return set
}

func (c *Command) environment() (*eipv1.CommandEnvironment, error) {
	set := map[string]string{}
	if c.Terminal {
		set = TerminalVariables()
	}
	for _, variable := range c.Variables {
		name, value, found := strings.Cut(variable, "=")
		if !found {
			if value, found = os.LookupEnv(name); !found {
				return nil, fmt.Errorf("--env %q has no value, and no such variable is set here", name)
			}
		}
		set[name] = value
	}
	return &eipv1.CommandEnvironment{Set: set}, nil
}

// program makes a relative path absolute, and leaves a bare name to be looked up.
func (c *Command) program(directory string) string {
	if !strings.Contains(c.Argv[0], "/") {
		return c.Argv[0]
	}
	return sandbox.Resolve(directory, c.Argv[0])
}
