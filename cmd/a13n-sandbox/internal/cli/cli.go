// Package cli is the command line of a13n-sandbox.
package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/trail"
)

// Main runs a command line and returns its exit code.
func Main(version string, args []string) int {
	root := &cobra.Command{
		Use:           "a13n-sandbox",
		Short:         "Run commands in a sandbox",
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	root.AddCommand(newExecCommand())
	root.AddCommand(trail.NewCommand())
	root.SetArgs(args)

	err := root.Execute()
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[*exitError](err)
	if !ok {
		exit = &exitError{exitOwnFailure, err}
	}
	if exit.cause != nil {
		complain(exit.cause)
	}
	return exit.code
}

// complain prints an error, which may quote a sandbox, without letting it drive the terminal.
func complain(err error) {
	fmt.Fprintln(os.Stderr, "a13n-sandbox:", strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, err.Error()))
}
