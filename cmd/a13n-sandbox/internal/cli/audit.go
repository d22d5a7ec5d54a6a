package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/a13n-sandbox/internal/trail"
	"a13n-sandbox/cmd/internal/sandbox"
)

func newAuditCommand() *cobra.Command {
	cmd := trail.NewCommand(auditLogOf)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		names, _ := completeName(cmd, args, typed)
		return names, cobra.ShellCompDirectiveDefault
	}
	return cmd
}

// auditLogOf prefers a sandbox to a file of its name, which that sandbox could have put in the project.
func auditLogOf(cmd *cobra.Command, args []string) (io.Reader, error) {
	if len(args) > 0 && (args[0] == "-" || sandbox.CheckName(args[0]) != nil || strings.Contains(args[0], "/")) {
		return nil, nil
	}
	var found *sandbox.Sandbox
	manager, err := drivers.Open()
	if err == nil {
		found, err = namedOrLatest(cmd.Context(), manager, args)
	}
	if err != nil && len(args) > 0 {
		if _, noFile := os.Stat(args[0]); noFile != nil {
			return nil, fmt.Errorf("%w\nNor is there a log: %w", err, noFile)
		}
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("%w\nOr name one audit log, or - for stdin", err)
	}
	log, err := found.AuditLog(cmd.Context())
	if err == nil && len(log) == 0 {
		err = fmt.Errorf("the sandbox %q has no audit log, since an earlier release started it: a checkpoint and a rollback begin one", found.Name)
	}
	return bytes.NewReader(log), err
}
