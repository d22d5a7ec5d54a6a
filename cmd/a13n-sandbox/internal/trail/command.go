package trail

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/proto/usertext"
)

const help = `Print a daemon's audit log as a table. FILE is what A13N_ENVD_AUDIT_LOG named, or - for stdin.

A filter may be repeated, or list several values with commas, and then keeps what
any of them does. Lines that are no records, such as the daemon's own messages on
stderr, are skipped and counted.`

// NewCommand returns the audit command.
func NewCommand() *cobra.Command {
	var (
		filter Filter
		since  string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "audit [flags] FILE",
		Short: "Print and filter an audit log",
		Long:  help,
		Example: `  a13n-sandbox audit --result denied --since 1h /var/log/a13n/audit.log
  docker logs sandbox 2>&1 | a13n-sandbox audit --action 'egress.*' -`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("name one audit log, or - for stdin (see %s --help)", cmd.CommandPath())
			}
			return filter.Check()
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if cmd.Flags().Changed("since") {
				if filter.Since, err = ParseSince(since, time.Now()); err != nil {
					return fmt.Errorf("--since: %w", err)
				}
			}
			return run(cmd, args[0], &filter, asJSON)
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

func run(cmd *cobra.Command, name string, filter *Filter, asJSON bool) error {
	log := cmd.InOrStdin()
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		log = file
	}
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
