package cli

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/egressflags"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/a13n-sandbox/internal/target"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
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
		newPsCommand(),
		newJoiningCommand(new(sessionTarget), "close", "End a Session and its processes", func(ctx context.Context, _ *cobra.Command, session *client.Session) error {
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

func newJoiningCommand(place *sessionTarget, name, summary string, work func(context.Context, *cobra.Command, *client.Session) error) *cobra.Command {
	cmd := &cobra.Command{
		Use:               name + " (NAME | --url URL --session ID)",
		Short:             summary,
		ValidArgsFunction: completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(place.TakeName(args)) > 0 || !place.Joins() {
				return errors.New("name a sandbox, or the Session with --session")
			}
			return place.do(cmd.Context(), func(ctx context.Context, session *client.Session) error { return work(ctx, cmd, session) })
		},
	}
	place.register(cmd)
	return cmd
}

func newPsCommand() *cobra.Command {
	var (
		place  sessionTarget
		asJSON bool
	)
	cmd := newJoiningCommand(&place, "ps", "List a Session's processes", func(ctx context.Context, cmd *cobra.Command, session *client.Session) error {
		return listProcesses(ctx, cmd, session, asJSON)
	})
	place.RegisterUser(cmd.Flags())
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func listProcesses(ctx context.Context, cmd *cobra.Command, session *client.Session, asJSON bool) error {
	listed, err := session.ProcessList(ctx, &eipv1.ProcessListParams{})
	if err != nil {
		return err
	}
	if asJSON {
		return printLine(cmd.OutOrStdout(), escapeControls(wire.AppendJSON(nil, wire.Newest, listed)))
	}
	table := [][]string{{"HANDLE", "PHASE", "TERMINAL", "COMMAND"}}
	for _, p := range listed.GetProcesses() {
		table = append(table, []string{p.GetHandle(), strings.ToLower(p.GetStatus().GetPhase().String()), strconv.FormatBool(p.GetTerminal()), p.GetCommand()})
	}
	return printTable(cmd.OutOrStdout(), table)
}
