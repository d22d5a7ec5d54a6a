package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/tty"
	"a13n-sandbox/cmd/internal/copying"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/cmd/internal/workspace/review"
	"a13n-sandbox/proto/client"
	"a13n-sandbox/proto/sharedfile"
)

const cpHelp = `Copy files and directories into or out of a sandbox. A path of the sandbox is NAME:PATH,
or :PATH if a flag names the target. It is relative to the working directory unless it
is absolute.

As with cp -a, a source goes into DESTINATION if that is a directory, and otherwise takes
its name. DIRECTORY/. stands for what is in DIRECTORY. Modes, times and links are kept,
and no link is followed.

Credentials in a directory, such as .env, are not copied in. A copy out writes nothing if it
would replace changes that were made here, holds back the files that tools run unasked, and
never writes into a .git that is here already.

A DESTINATION of - writes a tar stream to stdout, and a SOURCE of - unpacks one from stdin
into a directory. Nothing in such a stream is left out or held back.`

func newCpCommand() *cobra.Command {
	var (
		place   sessionTarget
		force   bool
		include []string
	)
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
			if job.Inward && force || !job.Inward && include != nil {
				return errors.New("--force is for a copy out of a sandbox, and --include for a copy into one")
			} else if err := workspace.CheckInclude(include); err != nil {
				return err
			}
			job.Named, job.Force, job.Include = place.Named(), force, include
			var reports []copying.Report
			if job.Inward {
				place.afterStep = func(found *sandbox.Sandbox, session *client.Session) {
					noteCopies(cmd.Context(), found, session, reports)
				}
				place.step = "cp " + sandbox.CommandLabel(args...)
			}
			return place.do(cmd.Context(), func(ctx context.Context, session *client.Session) (err error) {
				reports, err = runCopy(ctx, session, job)
				return err
			})
		},
	}
	place.register(cmd)
	cmd.Flags().BoolVar(&force, "force", false, "replace your own changes, and write the files that tools run unasked")
	registerInclude(cmd, &include)
	place.RegisterUser(cmd.Flags())
	return cmd
}

// runCopy tells on stderr of all that was not copied.
func runCopy(ctx context.Context, session *client.Session, job *copying.Job) ([]copying.Report, error) {
	switch {
	case !job.Inward && job.Destination == "-" && tty.Is(os.Stdout):
		return nil, errors.New("a terminal cannot take a tar stream: name a directory, or redirect stdout")
	case !job.Inward && job.Destination == "-", job.Inward && slices.Contains(job.Sources, "-"):
		return nil, endIfUnread(job.Stream(ctx, session, sharedfile.Of(os.Stdin), sharedfile.Of(os.Stdout)))
	}
	reports, err := job.Run(ctx, session)
	for _, report := range reports {
		printCopyNotes(report)
	}
	if _, ok := errors.AsType[*copying.ConflictError](err); ok {
		err = fmt.Errorf("%w\nCopy to a new folder and compare, name fewer files, or replace them with --force", err)
	}
	return reports, err
}

func printCopyNotes(report copying.Report) {
	printNotes(report.Notes(copying.Remedies{LeftOut: "--include PATH takes one", HeldBack: "--force writes them"}))
}

// printNotes writes on stderr.
func printNotes(notes []string) {
	for _, note := range notes {
		exit.Complain(errors.New(note))
	}
}

// noteCopies keeps the user's own files from counting as a named sandbox's changes.
func noteCopies(ctx context.Context, found *sandbox.Sandbox, session *client.Session, reports []copying.Report) {
	for i := 0; i < len(reports) && found.KeepsSteps; i++ {
		if err := review.Of(found, session).NoteCopy(ctx, "", reports[i]); err != nil {
			exit.Complain(fmt.Errorf("diff will show the copied files as changes: %w", err))
		}
	}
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

// splitRemote takes a colon before any slash as the end of a sandbox's name, as scp does. On Windows one letter is a drive.
func splitRemote(arg string) (name, path string, remote bool) {
	local := filepath.ToSlash(arg)
	isDrive := filepath.VolumeName(arg) != "" && arg[0] != ':'
	if name, _, found := strings.Cut(local, ":"); found && !strings.Contains(name, "/") && !isDrive {
		return name, arg[len(name)+1:], true
	}
	return "", local, false
}
