// Package cli is the command line of a13n-sandbox.
package cli

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver"
	"a13n-sandbox/cmd/a13n-sandbox/internal/appserver"
	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/a13n-sandbox/internal/doctor"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver"
	"a13n-sandbox/cmd/a13n-sandbox/internal/tty"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/grpcwire"
)

func init() { grpcwire.PoolChunks() }

// Main runs a command line and returns its exit code.
func Main(version string, args []string) int {
	root := &cobra.Command{
		Use:           "a13n-sandbox",
		Short:         "Run commands in a sandbox",
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	// Cobra's own wording differs, and a template for it would keep the linker from dropping any method.
	if len(args) > 0 && (args[0] == "--version" || args[0] == "-v") {
		_, err := fmt.Println(root.Name(), version)
		return exit.Report(err)
	}
	postponeCollection()
	defer tty.Prepare()()
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	root.AddCommand(newRunCommand(), newAttachCommand(), newCompareCommand())
	root.AddCommand(newCreateCommand(), newListCommand(), newStopCommand(), newResetCommand(), newDeleteCommand())
	root.AddCommand(newCheckpointCommand(), newRollbackCommand(), newForkCommand(), newExportCommand(), newImageCommand())
	root.AddCommand(newExecCommand(), newShellCommand(), newCpCommand(), newForwardCommand(), newWatchCommand(), newSessionCommand())
	root.AddCommand(newPortsCommand(), newRelayCommand(), newBridgeCommand(), newSSHCommand(), newSSHConfigCommand(), newSSHProxyCommand())
	root.AddCommand(newDiffCommand(), newApplyCommand())
	root.AddCommand(newLogCommand(), newUndoCommand(), newRedoCommand())
	root.AddCommand(newDoCommand(), newProbeCommand(), doctor.NewCommand())
	root.AddCommand(newAgentsCommand(), newLoginCommand(), newLogoutCommand())
	root.AddCommand(newNetworkCommand(), newAllowCommand(), newDenyCommand(), newApproveCommand())
	root.AddCommand(newAuditCommand(), mcpserver.NewCommand(), apiserver.NewCommand(), appserver.NewCommand())
	root.SetArgs(args)
	return exit.Report(root.ExecuteContext(sandbox.Observe(context.Background(), sandbox.Observer{Warn: confirm.Warn})))
}

// postponeCollection lets the heap grow to 16 MiB at first. Most commands end before that,
// and would otherwise spend a tenth of their time on one collection.
func postponeCollection() {
	const percent, brief = 400, 200 * time.Millisecond
	if os.Getenv("GOGC") == "" {
		usual := debug.SetGCPercent(percent)
		time.AfterFunc(brief, func() { debug.SetGCPercent(usual) })
	}
}
