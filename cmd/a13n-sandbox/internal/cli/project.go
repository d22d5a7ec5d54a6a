package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/internal/copying"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/cmd/internal/workspace/review"
	"a13n-sandbox/proto/client"
)

// A project is the directory that --copy names, or nil.
type project struct {
	directory *string
	include   []string
	// path is the directory's, absolute and without links, once check has passed.
	path string
}

func (p *project) register(cmd *cobra.Command) {
	cmd.Flags().Func("copy", "put what is in this `directory` in "+sandbox.Workspace, func(directory string) error {
		p.directory = &directory
		return nil
	})
	_ = cmd.MarkFlagDirname("copy") // fails only for a flag that is not there
	registerInclude(cmd, &p.include)
}

func registerInclude(cmd *cobra.Command, include *[]string) {
	cmd.Flags().StringArrayVar(include, "include", nil, "copy in the credentials that match this `path` or pattern")
}

func (p *project) check() error {
	if p.directory == nil && p.include != nil {
		return errors.New("--include goes with --copy")
	} else if p.directory == nil {
		return nil
	}
	info, err := os.Stat(*p.directory)
	if err != nil {
		return fmt.Errorf("--copy: %w", err)
	} else if !info.IsDir() {
		return fmt.Errorf("--copy: %q is not a directory", *p.directory)
	}
	if p.path, err = filepath.Abs(*p.directory); err == nil {
		p.path, err = hostpath.Real(p.path)
	}
	if err != nil {
		return fmt.Errorf("--copy: %w", err)
	}
	return workspace.CheckInclude(p.include)
}

func (p *project) furnish(manager *sandbox.Manager) sandbox.Furnish {
	if p.directory == nil {
		return nil
	}
	return func(ctx context.Context, session *client.Session) error {
		var report copying.Report
		meter := newProgress(p.path, func() int64 { return copying.StreamSize(ctx, p.path) })
		err := review.Copy{
			Project: p.path, Options: workspace.Options{Include: p.include}, Progress: meter.Add, Done: func(done copying.Report) { report = done },
		}.Furnish(manager)(ctx, session)
		meter.Finish(err)
		report.LeftOut = report.LeftOut.Under(*p.directory)
		printCopyNotes(report)
		return err
	}
}
