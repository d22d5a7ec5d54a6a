package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/egressflags"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/a13n-sandbox/internal/target"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const sessionHelp = `Keep a Session open on a daemon that --url reaches, for other commands to join with
--session. It lasts until it is closed, or nobody has used it for the daemon's idle timeout.`

func newSessionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "session",
		Short: "Open and close Sessions that several commands share",
		Long:  sessionHelp,
		Example: `  id=$(a13n-sandbox session open --url "$url")
  a13n-sandbox shell --url "$url" --session "$id"
  a13n-sandbox session close --url "$url" --session "$id"`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		newSessionOpenCommand(),
		newJoiningCommand("ps", "List a Session's processes", listProcesses),
		newJoiningCommand("close", "End a Session and its processes", func(ctx context.Context, _ *cobra.Command, session *client.Session) error {
			return session.Close(ctx)
		}),
	)
	return cmd
}

func newSessionOpenCommand() *cobra.Command {
	var (
		flags  target.Flags
		egress egressflags.Flags
	)
	cmd := &cobra.Command{
		Use:   "open --url URL [flags]",
		Short: "Open a Session, and print its ID",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !flags.Shared() {
				return errors.New("name a daemon with --url: one behind --via or --local would end with this command")
			}
			policy, err := egress.Policy()
			if err != nil {
				return err
			}
			signals, ctx := run.CatchSignals(cmd.Context())
			defer signals.Close()
			printed := func(err error) bool { return err == nil }
			return flags.InSession(ctx, target.Options{Egress: policy, Keep: printed}, func(session *client.Session) error {
				return printLine(cmd.OutOrStdout(), printable(session.Descriptor().GetSessionId()))
			})
		},
	}
	flags.Register(cmd.Flags())
	egress.Register(cmd)
	return cmd
}

func newJoiningCommand(name, summary string, work func(context.Context, *cobra.Command, *client.Session) error) *cobra.Command {
	var box sandbox
	cmd := &cobra.Command{
		Use:   name + " --url URL --session ID",
		Short: summary,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !box.Joins() {
				return errors.New("name the Session with --session")
			}
			return box.do(cmd.Context(), func(ctx context.Context, session *client.Session) error { return work(ctx, cmd, session) })
		},
	}
	box.register(cmd)
	return cmd
}

func listProcesses(ctx context.Context, cmd *cobra.Command, session *client.Session) error {
	listed, err := session.ProcessList(ctx, &eipv1.ProcessListParams{})
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "HANDLE\tPHASE\tTERMINAL\tCOMMAND") // held until Flush
	for _, p := range listed.GetProcesses() {
		phase := strings.ToLower(p.GetStatus().GetPhase().String())
		_, _ = fmt.Fprintf(table, "%s\t%s\t%t\t%s\n", printable(p.GetHandle()), phase, p.GetTerminal(), printable(p.GetCommand()))
	}
	return table.Flush()
}
