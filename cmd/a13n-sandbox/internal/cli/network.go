package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/sandbox"
)

const networkHelp = `Print what a sandbox may reach, and what its gateway has allowed and denied since the
sandbox started, to any process. Without NAME it is this project's latest sandbox.
audit has the decisions of earlier starts too.`

// followPatience is how long one call waits for a decision.
const followPatience = 10 * time.Minute

// A networkReport is what network --json prints.
type networkReport struct {
	Name       string           `json:"name"`
	Network    sandbox.Network  `json:"network"`
	AllowHosts []string         `json:"allow_hosts,omitempty"`
	Secrets    []sandbox.Secret `json:"secrets,omitempty"`
	netpolicy.Rules
	Decisions []decisionRow `json:"decisions"`
}

type decisionRow struct {
	Time     time.Time `json:"time"`
	Allowed  bool      `json:"allowed"`
	Count    uint64    `json:"count"`
	Protocol string    `json:"protocol"`
	Host     string    `json:"host"`
	Port     uint32    `json:"port,omitempty"`
	Request  string    `json:"request,omitempty"`
	Rule     string    `json:"rule"`
	Approver string    `json:"approver,omitempty"`
	Remedy   string    `json:"remedy,omitempty"`
}

func rowOf(d *sandbox.Decision, name string) decisionRow {
	return decisionRow{
		Time: d.GetTime().AsTime(), Allowed: d.GetAllowed(), Count: max(d.GetCount(), 1), Protocol: strings.ToLower(d.GetProtocol().String()),
		Host: d.GetHost(), Port: d.GetPort(), Request: d.GetRequest(), Rule: d.GetRule(), Approver: d.GetApprover(), Remedy: netpolicy.Remedy(d, name),
	}
}

func (r decisionRow) cells() []string {
	verdict, target := "denied", r.Host
	if r.Allowed {
		verdict = "allowed"
	}
	if r.Port != 0 {
		target = fmt.Sprint(target, ":", r.Port)
	}
	return []string{r.Time.Local().Format(time.TimeOnly), verdict, fmt.Sprint(r.Count), r.Protocol, strings.TrimSpace(target + " " + r.Request), r.Rule}
}

func newNetworkCommand() *cobra.Command {
	var follow, asJSON, sets bool
	show := onProject(func(cmd *cobra.Command, found *sandbox.Sandbox, _ []string) error {
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		if found.State != sandbox.Running && !follow {
			if found.NetworkErr != nil {
				exit.Complain(found.NetworkErr)
			}
			return printDecisions(out, found, nil, asJSON, "It has stopped. audit has its earlier decisions.")
		}
		connection, err := found.Connect(ctx, sandbox.Use{})
		if err != nil {
			return err
		}
		defer connection.Close()
		if !connection.HasGateway() {
			const why = "it was made without the gateway, which is what records decisions: allow or deny can give it one"
			if follow {
				return fmt.Errorf("the sandbox %q cannot be followed, since %s", found.Name, why)
			}
			return printDecisions(out, found, nil, asJSON, "No decisions, since "+why+".")
		}
		decisions, err := connection.Decisions(ctx, 0, 0)
		if err != nil {
			return err
		} else if err := printDecisions(out, found, decisions, asJSON, "No decisions yet."); err != nil || !follow {
			return err
		}
		return followDecisions(ctx, out, found.Name, connection, decisions, asJSON)
	})
	cmd := &cobra.Command{
		Use:               "network [NAME] [flags]",
		Short:             "Show what a sandbox may reach, and what it has tried to",
		Long:              networkHelp,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			if sets {
				return printSets(cmd.OutOrStdout())
			}
			return show(cmd, args)
		},
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on to print each decision as it is made")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON object, and under --follow one more line for each decision")
	cmd.Flags().BoolVar(&sets, "sets", false, "print the host sets, such as @npm, and what each allows")
	cmd.MarkFlagsMutuallyExclusive("sets", "follow")
	cmd.MarkFlagsMutuallyExclusive("sets", "json")
	return cmd
}

func printNetwork(out io.Writer, found *sandbox.Sandbox) error {
	return printLine(out, fmt.Sprintf("%q has:\n%s", found.Name, describeFacts(out, found.NetworkFacts())))
}

// printDecisions says ifNone in place of an empty table.
func printDecisions(out io.Writer, found *sandbox.Sandbox, decisions []*sandbox.Decision, asJSON bool, ifNone string) error {
	report := networkReport{found.Name, found.Network, found.AllowHosts, found.Secrets, found.Rules, []decisionRow{}}
	table, remedies := [][]string{{"LAST", "RESULT", "COUNT", "PROTOCOL", "HOST", "RULE"}}, []string(nil)
	for _, decision := range decisions {
		row := rowOf(decision, found.Name)
		if found.HasRuledOn(decision) {
			row.Remedy = ""
		}
		// A denial that was mended since needs no remedy. That a private host was looked up mends nothing.
		remedies = slices.DeleteFunc(remedies, func(remedy string) bool {
			return remedy == row.Remedy || row.Allowed && strings.HasSuffix(remedy, " "+row.Host) && !strings.HasSuffix(remedy, " --allow-private-host "+row.Host)
		})
		if report.Decisions, table = append(report.Decisions, row), append(table, row.cells()); row.Remedy != "" {
			remedies = append(remedies, row.Remedy)
		}
	}
	if asJSON {
		return printJSONLine(out, report)
	} else if err := cmp.Or(printNetwork(out, found), printLine(out, "")); err != nil {
		return err
	} else if len(decisions) == 0 {
		return printLine(out, ifNone)
	} else if err := printTable(out, table); err != nil || len(remedies) == 0 {
		return err
	}
	return printLine(out, "\nTo allow what was denied:\n  "+strings.Join(remedies, "\n  "))
}

func followDecisions(ctx context.Context, out io.Writer, name string, connection *sandbox.Connection, shown []*sandbox.Decision, asJSON bool) error {
	lastRemedy := ""
	for after := uint64(0); ; {
		if len(shown) > 0 {
			after = shown[len(shown)-1].GetSequence()
		}
		var err error
		if shown, err = connection.Decisions(ctx, after, followPatience); err != nil {
			return cmp.Or(context.Cause(ctx), fmt.Errorf("follow the sandbox %q: %w", name, err))
		}
		for _, decision := range shown {
			row := rowOf(decision, name)
			if row.Remedy == lastRemedy && !asJSON {
				row.Remedy = "" // a tool's retries need only one
			} else {
				lastRemedy = row.Remedy
			}
			if err := printFollowed(out, row, asJSON); err != nil {
				return err
			}
		}
	}
}

func printFollowed(out io.Writer, row decisionRow, asJSON bool) error {
	if asJSON {
		return printJSONLine(out, row)
	}
	cells := row.cells()
	line := fmt.Sprintf("%s  %-7s  %-5s  %-8s  %s  %s", cells[0], cells[1], cells[2], cells[3], printable(cells[4]), printable(cells[5]))
	if row.Remedy != "" {
		line += "\n          to allow it: " + row.Remedy
	}
	return printLine(out, line)
}

func printJSONLine[T networkReport | decisionRow | []questionRow](out io.Writer, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return printLine(out, escapeControls(text))
}

func printSets(out io.Writer) error {
	var lines, usual []string
	for _, name := range netpolicy.SetNames() {
		if name == netpolicy.Registries {
			continue
		} else if netpolicy.Covered([]string{netpolicy.Registries}, name) {
			usual = append(usual, name)
		}
		lines = append(lines, name)
		for _, rule := range netpolicy.RulesOf(name) {
			lines = append(lines, "  "+rule.String())
		}
	}
	return printLine(out, strings.Join(append(lines, netpolicy.Registries, "  "+strings.Join(usual, " ")), "\n"))
}
