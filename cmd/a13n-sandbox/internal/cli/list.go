package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/box"
	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
)

// A listed sandbox is a row of list --json.
type listed struct {
	*box.Sandbox
	Capabilities []string `json:"added_capabilities,omitempty"`
	Error        string   `json:"error,omitempty"`
}

func newListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List the named sandboxes, and what they expose",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: managing(func(cmd *cobra.Command, manager *box.Manager, _ []string) error {
			all, err := manager.List(cmd.Context())
			if err != nil {
				return err
			}
			rows, table := []listed{}, [][]string{{"NAME", "STATE", "PRESET", "HOME", "NETWORK", "SECRETS", "CREATED"}}
			for _, s := range all {
				if s.Err != nil {
					rows = append(rows, listed{Sandbox: s, Error: s.Err.Error()})
					table = append(table, []string{s.Name, s.State, "?", "?", "?", "?", timeCell(s.Created)})
					exit.Complain(s.Err)
					continue
				}
				rows = append(rows, listed{Sandbox: s, Capabilities: s.Capabilities()})
				table = append(table, []string{s.Name, s.State, s.Preset, homeCell(s.Home), networkCell(s.Spec), secretsCell(s.Secrets), timeCell(s.Created)})
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), rows)
			}
			return printTable(cmd.OutOrStdout(), table)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func homeCell(home box.Home) string {
	if home == box.HomeNone {
		return string(home)
	}
	return string(home) + " (EXPOSED)"
}

const openCell = "open (EXPOSED)"

func networkCell(spec box.Spec) string {
	if spec.IsOpen() {
		return openCell
	}
	if spec.Network != box.NetworkListed {
		return string(spec.Network)
	}
	return joinCell(spec.Hosts())
}

func secretsCell(secrets []box.Secret) string {
	var names []string
	for _, secret := range secrets {
		names = append(names, secret.Name)
	}
	return joinCell(names)
}

func joinCell(items []string) string {
	if len(items) == 0 {
		return "none"
	}
	return strings.Join(items, ",")
}

func timeCell(t time.Time) string { return t.Local().Format(time.DateTime) }

func printTable(out io.Writer, rows [][]string) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cell)
		}
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t")) // a Builder cannot fail
	}
	_ = table.Flush()
	// Coloured only now, since the codes would count toward the cell's width.
	coloured := strings.ReplaceAll(text.String(), openCell, confirm.Red(out, openCell))
	return printLine(out, strings.TrimSuffix(coloured, "\n"))
}
