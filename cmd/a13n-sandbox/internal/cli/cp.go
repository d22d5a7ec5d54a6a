package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/copying"
)

const cpHelp = `Copy files and directories into or out of a sandbox. A path of the sandbox is NAME:PATH,
or :PATH if a flag names the target. It is relative to the working directory unless it
is absolute.

As with cp -a, a source goes into DESTINATION if that is a directory, and otherwise takes
its name. DIRECTORY/. stands for what is in DIRECTORY. Modes, times and links are kept,
and no link is followed.`

func newCpCommand() *cobra.Command {
	var place sandbox
	cmd := &cobra.Command{
		Use:   "cp [flags] SOURCE... DESTINATION",
		Short: "Copy files into or out of a sandbox",
		Long:  cpHelp,
		Example: `  a13n-sandbox cp ./project/. box:/workspace
  a13n-sandbox cp --url "$url" :dist :report.txt .`,
		Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			job, name, err := parseCopy(args, !place.Chosen())
			if err != nil {
				return err
			}
			if name != "" {
				place.Name(name)
			}
			return place.do(cmd.Context(), job.Run)
		},
	}
	place.register(cmd)
	return cmd
}

// parseCopy returns the sandbox that the paths name, which they may only if byName.
func parseCopy(args []string, byName bool) (job *copying.Job, sandbox string, err error) {
	_, _, inward := splitRemote(args[len(args)-1])
	job = &copying.Job{Inward: inward, Measure: newProgress}
	for i, arg := range args {
		name, path, remote := splitRemote(arg)
		switch isLast := i == len(args)-1; {
		case arg == "":
			return nil, "", errors.New("a path is empty")
		case name != "" && !byName:
			return nil, "", fmt.Errorf("%q is ambiguous: write :PATH for the sandbox, or ./%s for a file here", arg, arg)
		case name != "" && sandbox != "" && name != sandbox:
			return nil, "", fmt.Errorf("%q and %q are two sandboxes: copy through this machine, or write ./ before a file here", sandbox, name)
		case isLast:
			job.Destination = path
		case remote == job.Inward:
			return nil, "", errors.New("either the sources or the destination must be in the sandbox: write those paths as NAME:PATH, or start them with a colon")
		default:
			job.Sources = append(job.Sources, path)
		}
		if name != "" {
			sandbox = name
		}
	}
	return job, sandbox, nil
}

// splitRemote takes a colon before any slash as the end of a sandbox's name, as scp does.
func splitRemote(arg string) (name, path string, remote bool) {
	if name, path, found := strings.Cut(arg, ":"); found && !strings.Contains(name, "/") {
		return name, path, true
	}
	return "", arg, false
}
