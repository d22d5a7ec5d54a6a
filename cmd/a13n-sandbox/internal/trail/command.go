package trail

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/proto/usertext"
)

const help = `Print an audit log as a table. NAME is a sandbox, running or stopped; with no argument
it is this project's latest. FILE is what A13N_ENVD_AUDIT_LOG named, or - for stdin.
For a file that has a sandbox's name, write ./FILE.

A filter may be repeated, or list several values with commas, and then keeps what
any of them does. Lines that are no records, such as the daemon's own messages on
stderr, are skipped and counted.`

// A Source returns the log of the sandbox that args mean, or nil if they name a file.
type Source func(cmd *cobra.Command, args []string) (io.Reader, error)

// NewCommand returns the audit command.
func NewCommand(ofSandbox Source) *cobra.Command {
	var (
		filter Filter
		since  string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "audit [flags] [NAME | FILE]",
		Short: "Print and filter an audit log",
		Long:  help,
		Example: `  a13n-sandbox audit box --action 'egress.*'
  a13n-sandbox audit --result denied --since 1h /var/log/a13n/audit.log
  docker logs sandbox 2>&1 | a13n-sandbox audit --action 'egress.*' -`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return fmt.Errorf("name one audit log or sandbox, or - for stdin (see %s --help)", cmd.CommandPath())
			}
			return filter.Check()
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if cmd.Flags().Changed("since") {
				if filter.Since, err = ParseSince(since, time.Now()); err != nil {
					return fmt.Errorf("--since: %w", err)
				}
			}
			log, err := ofSandbox(cmd, args)
			switch {
			case err != nil:
				return err
			case log != nil:
			case args[0] == "-":
				log = cmd.InOrStdin()
			default:
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				log = file
			}
			return run(cmd, log, &filter, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.Var((*usertext.List)(&filter.Sessions), "session", "keep the Session whose `ID` starts so")
	flags.Var((*usertext.List)(&filter.Actions), "action", "keep the actions that match `PATTERN`, such as 'file.*'")
	flags.Var((*usertext.List)(&filter.Principals), "principal", "keep the principals that match `PATTERN`, such as 'http:*'")
	flags.Var((*usertext.List)(&filter.Results), "result", "keep this `RESULT`: allowed, approved, denied or undecided")
	flags.Var((*usertext.List)(&filter.Outcomes), "outcome", "keep this `OUTCOME`: succeeded, failed, contained, refused, replayed or passed")
	flags.StringVar(&since, "since", "", "keep records from `WHEN` on: an age such as 90m or 7d, or a UTC date or time")
	flags.BoolVar(&asJSON, "json", false, "print JSON lines instead of a table")
	return cmd
}

func run(cmd *cobra.Command, log io.Reader, filter *Filter, asJSON bool) error {
	printLog := PrintTable
	if asJSON {
		printLog = PrintJSON
	}
	skipped, err := printLog(cmd.OutOrStdout(), log, filter)
	if skipped.Foreign > 0 {
		cmd.PrintErrf("a13n-sandbox: skipped lines that are no audit records: %d, from line %d on\n", skipped.Foreign, skipped.First)
	}
	if skipped.Torn > 0 {
		cmd.PrintErrf("a13n-sandbox: skipped line %d, the last, which breaks off\n", skipped.Torn)
	}
	return err
}
