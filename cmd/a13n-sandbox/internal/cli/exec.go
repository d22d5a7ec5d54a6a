package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/target"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const execHelp = `Run a command in a new Session, passing its input, output and exit code through.

The target is always explicit. --via takes any command that speaks EIP on stdin
and stdout. --local starts a13n-envd on this machine, in the current directory:
there is no containment, and the command can do whatever you can.

--url reaches a daemon that is running: http://, https://, grpc:// or grpcs://
with a host and port, or unix:///PATH. Its token comes from --token-file, or else
from the variable A13N_SANDBOX_TOKEN.

Ctrl-C goes to the command, and a second one kills it.

The exit code is the command's, or 128 plus the signal that ended it, or:
  124  --timeout passed
  125  a13n-sandbox or the daemon failed, or output was cut
  126  the command could not be run
  127  the command was not found`

const (
	// closePatience covers the ten seconds that a daemon may take to close a Session.
	closePatience = 12 * time.Second
	// partingPatience is what is left of that once the user has given up.
	partingPatience = time.Second
)

type execFlags struct {
	target    target.Flags
	variables []string
	directory string
	timeout   time.Duration
}

func newExecCommand() *cobra.Command {
	var f execFlags
	cmd := &cobra.Command{
		Use:   "exec (--via COMMAND | --url URL | --local) [flags] -- CMD [ARG...]",
		Short: "Run a command in a sandbox",
		Long:  execHelp,
		Example: `  a13n-sandbox exec --via 'docker run --rm -i a13n-sandbox:local' -- id
  a13n-sandbox exec --url https://sandbox.internal:8888 --token-file token -- id
  a13n-sandbox exec --local -e CI=true --timeout 10m -- make test`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 0 || len(args) == 0 {
				return errors.New("put the command after --, as in: a13n-sandbox exec --local -- ls -l")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), args) },
	}
	f.target.Register(cmd.Flags())
	cmd.Flags().StringArrayVarP(&f.variables, "env", "e", nil, "set `NAME=VALUE` for the command; NAME alone passes yours on")
	cmd.Flags().StringVarP(&f.directory, "workdir", "w", "", "run in this `directory` of the sandbox")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 0, "kill the command after this long, such as 90s or 10m")
	return cmd
}

func (f *execFlags) run(ctx context.Context, argv []string) error {
	environment, err := environmentOf(f.variables)
	if err != nil {
		return err
	}
	if f.timeout < 0 {
		return errors.New("--timeout must not be negative")
	}
	signals, ctx := newRelay(ctx)
	defer signals.close()

	err = f.inSession(ctx, func(session *client.Session) error {
		request := client.Argv(programPath(session, argv[0]), argv[1:]...)
		request.Environment = environment
		if f.timeout > 0 {
			request.Limits = &eipv1.CommandLimits{WallTimeMs: new(uint64(max(f.timeout.Milliseconds(), 1)))}
		}
		process, err := signals.start(ctx, session, request, client.Streams{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})
		if err != nil {
			return explainRefusal(ctx, session, argv[0], err)
		}
		return await(process)
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// inSession runs work in a Session of the target, and leaves nothing behind.
func (f *execFlags) inSession(ctx context.Context, work func(*client.Session) error) (err error) {
	sandbox, err := f.target.Connect(ctx)
	if err != nil {
		return err
	}
	defer func() {
		switch closeErr := sandbox.Close(); {
		case closeErr == nil, errors.Is(err, client.ErrDisconnected): // which has the same cause
		case err == nil:
			err = closeErr
		default:
			complain(closeErr)
		}
	}()
	configuration := new(eipv1.SessionConfiguration)
	if f.directory != "" {
		configuration.WorkingDirectory = resolve(sandbox.Descriptor().GetDefaultWorkingDirectory(), f.directory)
	}
	session, err := sandbox.OpenSession(ctx, client.SessionOptions{Configuration: configuration, RequiredMethods: []string{"process.start"}})
	if err != nil {
		return fmt.Errorf("open a Session: %w", err)
	}
	// A daemon that outlives the connection would keep it. One that does not ends it anyway.
	defer func() {
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), closePatience)
		defer cancel()
		if ctx.Err() != nil {
			time.AfterFunc(partingPatience, cancel)
		}
		_ = session.Close(closing) // failing that, it idles out
	}()
	return work(session)
}

func await(process *client.Process) error {
	ended, err := process.Wait()
	if errors.Is(err, syscall.EPIPE) && !errors.Is(err, client.ErrDisconnected) {
		return killedBy(syscall.SIGPIPE) // silently, as in any pipeline
	}
	if err != nil {
		return err
	}
	return exitLike(ended)
}

func environmentOf(variables []string) (*eipv1.CommandEnvironment, error) {
	environment := &eipv1.CommandEnvironment{Set: map[string]string{}}
	for _, variable := range variables {
		name, value, found := strings.Cut(variable, "=")
		if !found {
			if value, found = os.LookupEnv(name); !found {
				return nil, fmt.Errorf("--env %q has no value, and no such variable is set here", name)
			}
		}
		environment.Set[name] = value
	}
	return environment, nil
}

// programPath makes a relative path absolute, and leaves a bare name to be looked up.
func programPath(session *client.Session, program string) string {
	if !strings.Contains(program, "/") {
		return program
	}
	return resolve(session.Descriptor().GetWorkingDirectory(), program)
}

func resolve(directory, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(directory, name)
}

// explainRefusal gives a failed start the exit code that a shell would.
func explainRefusal(ctx context.Context, session *client.Session, program string, refusal error) error {
	cannotRun := &exitError{exitCannotRun, fmt.Errorf("cannot run %q: %s", program, wire.AsError(refusal).GetMessage())}
	switch wire.TypeOf(refusal) {
	case eipv1.ErrorType_COMMAND_START_FAILED:
		return cannotRun
	case eipv1.ErrorType_DENIED:
		// EIP has one error for missing and for not executable.
		if file := programPath(session, program); path.IsAbs(file) {
			if _, err := session.FileStat(ctx, &eipv1.FileStatParams{Path: file}); wire.TypeOf(err) != eipv1.ErrorType_NOT_FOUND_OR_DENIED {
				return cannotRun
			}
		}
		return &exitError{exitNotFound, cannotRun.cause}
	default:
		return fmt.Errorf("start %q: %w", program, refusal)
	}
}
