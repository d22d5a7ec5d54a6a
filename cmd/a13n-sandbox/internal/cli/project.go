package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/box"
	"a13n-sandbox/cmd/a13n-sandbox/internal/copying"
)

// A project is the directory that --copy names, or nil.
type project struct{ directory *string }

func (p *project) register(cmd *cobra.Command) {
	cmd.Flags().Func("copy", "put what is in this `directory` in "+box.Workspace, func(directory string) error {
		p.directory = &directory
		return nil
	})
	_ = cmd.MarkFlagDirname("copy") // fails only for a flag that is not there
}

func (p *project) check() error {
	if p.directory == nil {
		return nil
	}
	info, err := os.Stat(*p.directory)
	if err != nil {
		return fmt.Errorf("--copy: %w", err)
	} else if !info.IsDir() {
		return fmt.Errorf("--copy: %q is not a directory", *p.directory)
	}
	return nil
}

func (p *project) copyInto(ctx context.Context, sandbox *box.Sandbox) error {
	if p.directory == nil {
		return nil
	}
	connection, err := sandbox.Connect(ctx)
	if err != nil {
		return err
	}
	defer connection.Close()
	job := &copying.Job{Sources: []string{*p.directory + "/."}, Destination: box.Workspace, Inward: true, Named: true, Measure: newProgress}
	return runCopy(ctx, connection.Session, job)
}
