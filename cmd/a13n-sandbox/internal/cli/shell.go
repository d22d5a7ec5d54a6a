package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/a13n-sandbox/internal/tty"
	"a13n-sandbox/proto/client"
)

const shellHelp = `Open a shell in a sandbox, on a terminal of its own. Every key goes to it, Ctrl-C
and Ctrl-Z too. The targets and exit codes are those of exec.

With --url it prints the Session's ID, which other commands take as --session. There
and in a named sandbox the shell outlives a lost connection, and --attach comes back to it.`

func newShellCommand() *cobra.Command {
	var f execFlags
	cmd := &cobra.Command{
		Use:   "shell (NAME | --via COMMAND | --url URL | --local) [flags]",
		Short: "Open a shell in a sandbox",
		Long:  shellHelp,
		Example: `  a13n-sandbox shell box
  a13n-sandbox shell --via 'docker run --rm -i a13n-sandbox:local'`,
		ValidArgsFunction: completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			if extra := f.target.TakeName(args); len(extra) > 0 {
				return fmt.Errorf("shell takes one target and no command, so not %q: for a command, use exec --tty", extra[0])
			}
			if cmd.Flags().Changed("attach") && (f.command.Attach == "" || !f.target.Joins()) {
				return errors.New("--attach needs a terminal's handle, and the sandbox or the --session that has it")
			}
			// As with ssh, a script on stdin gets no terminal, which would echo it.
			f.command.Terminal = tty.Is(os.Stdin) || f.command.Attach != ""
			f.command.Argv, f.step = []string{"/bin/sh", "-c", run.PickShell + `exec "$SHELL"`}, "shell"
			err := f.run(cmd.Context(), func(session *client.Session) {
				if f.command.Terminal && f.target.Shared() && !f.target.Joins() {
					cmd.PrintErrf("a13n-sandbox: others can join with --session %s\n", printable(session.Descriptor().GetSessionId()))
				}
			})
			// The shell's own exit code has no Cause.
			if failed, ok := errors.AsType[*exit.Error](err); ok && failed.Code == exit.NotFound && failed.Cause != nil {
				failed.Cause = fmt.Errorf("the sandbox has no shell (%w): name one of its programs, as in exec --tty NAME -- PROGRAM", failed.Cause)
			}
			return err
		},
	}
	f.register(cmd)
	f.command.RegisterEnv(cmd.Flags())
	cmd.Flags().StringVar(&f.command.Attach, "attach", "", "come back to the terminal with this `handle`, which session ps lists")
	for _, forNewShell := range []string{"env", "workdir"} {
		cmd.MarkFlagsMutuallyExclusive("attach", forNewShell)
	}
	return cmd
}
