package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
)

func newBridgeCommand() *cobra.Command {
	return &cobra.Command{
		Use: drivers.BridgeCommand, Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return drivers.ServeBridge(cmd.Context()) },
	}
}

// runInWSL leaves cmd to the CLI for Linux, in the distribution that has the images.
func runInWSL(cmd *cobra.Command, args []string) error {
	words := strings.Fields(cmd.CommandPath())[1:]
	cmd.Flags().Visit(func(flag *pflag.Flag) { words = append(words, "--"+flag.Name+"="+flag.Value.String()) })
	signals, ctx := run.CatchSignals(cmd.Context())
	defer signals.Close()
	code, err := drivers.RunInWSL(ctx, append(append(words, "--"), args...), cmd.OutOrStdout(), cmd.ErrOrStderr())
	if err == nil && code != 0 {
		return &exit.Error{Code: exit.OwnFailure} // it has said why
	}
	return err
}
