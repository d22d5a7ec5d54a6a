package cli

import (
	"encoding/json"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/a13n-sandbox/internal/steplog"
	"a13n-sandbox/cmd/internal/sandbox"
)

const logHelp = `List a sandbox's steps, oldest first: what ran, the files that it changed, and the hosts that
were reached or denied. Without NAME it is this project's latest sandbox.

A step is a tool call or a turn of an agent's, or a command of yours, that changed a file.
diff --step shows one in full, and undo --to returns to one.`

func newLogCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "log [NAME] [flags]",
		Short:             "List the steps that a sandbox's files have gone through",
		Long:              logHelp,
		ValidArgsFunction: completeName,
		RunE: onSteps(func(cmd *cobra.Command, found *sandbox.Sandbox) error {
			log, err := found.Steps(cmd.Context())
			if err != nil {
				return err
			} else if !asJSON {
				return printLog(cmd.OutOrStdout(), log)
			}
			text, err := json.Marshal(log)
			if err != nil {
				return err
			}
			return printLine(cmd.OutOrStdout(), escapeControls(text))
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON object")
	return cmd
}

// printLog starts no pager, since the latest steps come last.
func printLog(out io.Writer, log sandbox.Log) error {
	colours := map[steplog.Role]string{}
	if confirm.WantsColour(out) {
		colours = map[steplog.Role]string{steplog.Heading: "\x1b[1m", steplog.Undone: "\x1b[2m", steplog.Created: "\x1b[32m", steplog.Removed: "\x1b[31m", steplog.Denied: "\x1b[33m"}
	}
	var lines []string
	for _, line := range steplog.Lines(log, time.Now()) {
		if colour := colours[line.Role]; colour != "" {
			line.Text = colour + line.Text + "\x1b[0m"
		}
		lines = append(lines, line.Text)
	}
	return printLine(out, strings.Join(lines, "\n"))
}
