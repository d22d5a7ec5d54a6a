package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/egressflags"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/a13n-sandbox/internal/target"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
)

const execHelp = `Run a command in a Session, passing its input, output and exit code through.

The target is always explicit. NAME is a sandbox that create made, where what a
command starts in the background keeps running.

--via takes any command that speaks EIP on stdin and stdout. --local starts
a13n-envd on this machine, in the current directory: there is no containment,
and the command can do whatever you can.

--url reaches a daemon that is running: http://, https://, grpc:// or grpcs://
with a host and port, or unix:///PATH. Its token comes from --token-file, or else
from the variable A13N_SANDBOX_TOKEN.

Ctrl-C goes to the command, and a second one kills it. With -t every key does.

The exit code is the command's, or 128 plus the signal that ended it, or:
  124  --timeout passed
  125  a13n-sandbox or the daemon failed, or output was cut
  126  the command could not be run
  127  the command was not found`

// execFlags are those of exec and shell.
type execFlags struct {
	target  target.Flags
	command run.Command
	egress  egressflags.Flags
	// step is the label of the one that the command makes.
	step string
}

func newExecCommand() *cobra.Command {
	var f execFlags
	cmd := &cobra.Command{
		Use:   "exec (NAME | --via COMMAND | --url URL | --local) [flags] -- CMD [ARG...]",
		Short: "Run a command in a sandbox",
		Long:  execHelp,
		Example: `  a13n-sandbox exec box -- make test
  a13n-sandbox exec --via 'docker run --rm -i a13n-sandbox:local' -- id
  a13n-sandbox exec --url https://sandbox.internal:8888 --token-file token -- id
  a13n-sandbox exec --local -e CI=true --timeout 10m -- make test`,
		ValidArgsFunction: completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			dash := cmd.ArgsLenAtDash()
			if dash < 0 || dash == len(args) {
				return errors.New("put the command after --, as in: a13n-sandbox exec NAME -- ls -l")
			}
			if extra := f.target.TakeName(args[:dash]); len(extra) > 0 {
				return fmt.Errorf("%q is one target too many: name one, and put the command after --", extra[0])
			}
			f.command.Argv, f.step = args[dash:], sandbox.CommandLabel(args[dash:]...)
			return f.run(cmd.Context(), func(*client.Session) {})
		},
	}
	f.register(cmd)
	f.command.Register(cmd.Flags())
	return cmd
}

func (f *execFlags) register(cmd *cobra.Command) {
	f.target.Register(cmd.Flags())
	f.target.RegisterSession(cmd.Flags())
	f.target.RegisterUser(cmd.Flags())
	f.egress.Register(cmd)
	cmd.Flags().StringVarP(&f.command.Directory, "workdir", "w", "", "run in this `directory` of the sandbox")
}

// run calls opened once it has a Session.
func (f *execFlags) run(ctx context.Context, opened func(*client.Session)) error {
	if err := f.command.Check(); err != nil {
		return err
	}
	policy, err := f.egress.Policy()
	if err != nil {
		return err
	}
	options := target.Options{RequiredMethods: []string{"process.start"}, Extensions: f.command.Terminal, Egress: policy, Commands: true, Step: f.step, Timeout: f.command.Timeout}
	options.Keep = func(err error) bool { return f.resumable(err) != nil }
	f.command.KeepBackground = f.target.Named()
	signals, ctx := run.CatchSignals(ctx)
	defer signals.Close()
	return f.target.InSession(ctx, options, func(session *client.Session) error {
		opened(session)
		denials := netpolicy.WatchDenials(ctx, session).In(f.target.SandboxName())
		ending := f.command.Run(ctx, session, signals)
		if left := f.resumable(ending); left != nil {
			place := "--session " + session.Descriptor().GetSessionId()
			if f.target.Named() {
				place = "NAME"
			}
			if user := f.target.User(); user != "" {
				place += " --user " + quote.Words(user)
			}
			return fmt.Errorf("%w\nThe terminal runs on, if its sandbox does: come back with shell %s --attach %s", ending, place, left.Handle)
		}
		if ctx.Err() == nil && !errors.Is(ending, client.ErrDisconnected) {
			if err := denials.Report(ctx, os.Stderr); err != nil {
				exit.Complain(err)
			}
		}
		return ending
	})
}

// resumable returns the terminal that err left running, if another process could reach it.
func (f *execFlags) resumable(err error) *run.LeftError {
	if left, ok := errors.AsType[*run.LeftError](err); ok && f.target.Shared() {
		return left
	}
	return nil
}
