package route

import (
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/a13n-sandbox/internal/do"
)

const help = `Run a command in a fresh sandbox, and remove the sandbox afterwards.

--require says what the command needs, and so chooses the boundary:
  untrusted                a confined sandbox (the default)
  project_reproducibility  the project's dev container, by the devcontainer CLI
  linux_compatibility      a plain local Session, with NO CONTAINMENT
  untrusted_windows        refused: it needs Windows Sandbox
No route stands in for another. The two that do not confine ask first, and
refuse every flag but --workdir, --env, --tty and --timeout. --devcontainer
chooses among a project's dev containers.

In a confined sandbox the file system is this machine's, read-only. Home
directories, /mnt, /media, /srv and /run are hidden, but for the current
directory and your tools. The project's credentials, such as .env, cannot be
read. HOME and /tmp are empty and temporary. There is no network, and of your
variables only PATH, USER, SHELL, the locale and those that choose a tool are
passed. The command runs as you, or as nobody if you are root. From a home, or
one of its dot-folders, it starts in the empty HOME, and do says so.

Input, output and signals pass through. The exit code is the command's, or 128
plus the signal that ended it, or:
    1  you did not confirm
    2  there was no terminal to confirm on
  124  --timeout passed
  125  a13n-sandbox or the daemon failed, or --max-output was reached
  126  the command could not be run
  127  the command was not found`

type flags struct {
	property     string
	devcontainer string
	dryRun       bool
	confirm      confirm.Flags
	options      do.Options
}

// NewCommand returns `a13n-sandbox do`.
func NewCommand() *cobra.Command {
	f := new(flags)
	cmd := &cobra.Command{
		Use:   "do [flags] -- CMD [ARG...]",
		Short: "Run a command in a fresh sandbox",
		Long:  help,
		Example: `  a13n-sandbox do --payload . -- ./script.sh
  a13n-sandbox do --write --sync-tar build.tar --memory 2GiB --timeout 10m -- make
  a13n-sandbox do --allow-host example.com -- curl https://example.com
  a13n-sandbox do --require project_reproducibility -- make test`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 0 || len(args) == 0 {
				return errors.New("put the command after --, as in: a13n-sandbox do -- ls -l")
			}
			return nil
		},
		RunE: f.run,
	}
	set := cmd.Flags()
	set.SortFlags = false
	f.property = Untrusted
	set.Var(&property{to: &f.property}, "require", "choose the boundary by this `property`")
	_ = cmd.RegisterFlagCompletionFunc("require", cobra.FixedCompletions(Properties(), cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	set.StringVar(&f.devcontainer, devcontainerFlag, "", "of the project's dev containers, use the one in .devcontainer/`NAME`")
	f.options.Register(cmd)
	set.BoolVar(&f.dryRun, "dry-run", false, "print the plan, and create nothing")
	f.confirm.Register(set)
	return cmd
}

func (f *flags) run(cmd *cobra.Command, argv []string) error {
	var given []string
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Name != "require" && flag.Name != "dry-run" && flag.Name != "yes" {
			given = append(given, flag.Name)
		}
	})
	chosen, err := Choose(f.property, runtime.GOOS, given)
	if err != nil {
		return err
	}
	f.options.Command.Argv = argv
	l, err := chosen.prepare(cmd.Context(), &f.options, f.devcontainer)
	if err != nil {
		return err
	}
	if chosen.Exposure == "" && !f.dryRun {
		return l.Run(cmd.Context())
	}
	text, err := chosen.describe(cmd.Context(), l, argv)
	if err != nil {
		return err
	}
	if f.dryRun {
		_, err = io.WriteString(cmd.OutOrStdout(), chosen.withExposure(text))
		return err
	}
	confirm.Warn(chosen.Exposure)
	if err := f.confirm.Ask(cmd.Context(), text); err != nil {
		return err
	}
	return l.Run(cmd.Context())
}

// A property is --require. Were the last of two to win, it could weaken the first unnoticed.
type property struct {
	to  *string
	set bool
}

func (p *property) String() string { return *p.to }
func (p *property) Type() string   { return "property" }

func (p *property) Set(text string) error {
	if p.set && text != *p.to {
		return fmt.Errorf("no route gives both that and %q", *p.to)
	}
	*p.to, p.set = text, true
	return nil
}
