package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/internal/sandbox"
)

func newStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "stop NAME...",
		Short:             "End a sandbox's processes, and keep its files; its next use starts it again",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeNames,
		RunE: managing(func(cmd *cobra.Command, manager *sandbox.Manager, names []string) error {
			for _, name := range names {
				found, err := manager.Find(cmd.Context(), name)
				if err == nil {
					err = found.Stop(cmd.Context())
				}
				if err == nil {
					err = printLine(cmd.OutOrStdout(), fmt.Sprintf("Stopped %q.", name))
				}
				if err != nil {
					return err
				}
			}
			return nil
		}),
	}
}
