package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/internal/sandbox"
)

// A listed sandbox is a row of list --json.
type listed struct {
	sandbox.Record
	Ports sandbox.Ports `json:"ports,omitzero"`
	Error string        `json:"error,omitempty"`
}

func newListCommand() *cobra.Command {
	var (
		asJSON bool
		labels []string
	)
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List the named sandboxes, and what they expose",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: managing(func(cmd *cobra.Command, manager *sandbox.Manager, _ []string) error {
			all, failure := manager.List(cmd.Context())
			if sandbox.IsUnavailable(failure) {
				exit.Complain(failure)
				failure = nil
			} else if failure != nil && len(all) == 0 {
				return failure
			}
			all = slices.DeleteFunc(all, func(s *sandbox.Sandbox) bool { return !hasLabels(s, labels) })
			return cmp.Or(printSandboxes(cmd.OutOrStdout(), all, asJSON), failure)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.Flags().StringArrayVar(&labels, "label", nil, "list only those with the label `KEY[=VALUE]`")
	return cmd
}

func hasLabels(s *sandbox.Sandbox, labels []string) bool {
	return !slices.ContainsFunc(labels, func(label string) bool {
		key, want, exact := strings.Cut(label, "=")
		value, found := s.Labels[key]
		return !found || exact && value != want
	})
}

func printSandboxes(out io.Writer, all []*sandbox.Sandbox, asJSON bool) error {
	rows, table := []listed{}, [][]string{{"NAME", "STATE", "FROM", "HOME", "NETWORK", "SECRETS", "CREATED", "DRIVER"}}
	for _, s := range all {
		row, cells := listed{Record: s.Record}, []string{cmp.Or(s.Image, s.Preset), homeCell(s.Home), networkCell(s.Spec), secretsCell(s.Secrets)}
		if row.Ports, _ = s.OpenPorts(); row.Ports.Exposes() {
			cells[2] += ", " + portsCell
		}
		if s.Err != nil {
			row.Error, cells = s.Err.Error(), []string{"?", "?", "?", "?"}
			exit.Complain(s.Err)
		} else if s.NetworkErr != nil {
			row.Error = s.NetworkErr.Error()
			exit.Complain(s.NetworkErr)
		}
		rows, table = append(rows, row), append(table, slices.Concat([]string{s.Name, string(s.State)}, cells, []string{timeCell(s.Created), s.Driver}))
	}
	if asJSON {
		return printJSON(out, rows)
	}
	return printTable(out, table)
}

func homeCell(home sandbox.Home) string {
	if home == sandbox.HomeNone {
		return string(home)
	}
	return string(home) + " (EXPOSED)"
}

const (
	openCell  = "open (EXPOSED)"
	portsCell = "ports (EXPOSED)"
)

func networkCell(spec sandbox.Spec) string {
	denied := ""
	if len(spec.DeniedHosts) > 0 {
		denied = " but " + joinCell(spec.DeniedHosts)
	}
	if spec.IsOpen() {
		return openCell + denied
	}
	if spec.Network != sandbox.NetworkListed {
		return string(spec.Network) + denied
	}
	return joinCell(spec.Allowed()) + denied
}

func secretsCell(secrets []sandbox.Secret) string {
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
	coloured := strings.NewReplacer(openCell, confirm.Red(out, openCell), portsCell, confirm.Red(out, portsCell)).Replace(text.String())
	return printLine(out, strings.TrimSuffix(coloured, "\n"))
}
