package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/a13n-sandbox/internal/egressflags"
	"a13n-sandbox/cmd/a13n-sandbox/internal/route"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/a13n-sandbox/internal/tty"
	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/sandbox"
)

const doHelp = `Run a command in a fresh sandbox, and remove the sandbox afterwards.

--require says what the command needs, and so chooses the boundary:
  untrusted                a confined sandbox (the default)
  project_reproducibility  the project's dev container, by the devcontainer CLI
  linux_compatibility      a plain local Session, with NO CONTAINMENT
  untrusted_windows        Windows Sandbox, for a program of Windows
No route stands in for another. The two that do not confine ask first, and
refuse every flag but --workdir, --env, --tty and --timeout. --devcontainer
chooses among a project's dev containers. Windows Sandbox asks first too, needs
a --payload, and returns nothing but an exit code.

In a confined sandbox the file system is this machine's, read-only. Home
directories, /mnt, /media, /srv and /run are hidden, but for the current
directory and your tools. The project's credentials, such as .env, cannot be
read. HOME and /tmp are empty and temporary. There is no network, and of your
variables only PATH, USER, SHELL, the locale and those that choose a tool are
passed. The command runs as you, or as nobody if you are root. From a home, or
one of its dot-folders, it starts in the empty HOME, and do says so.

With --image or --preset the file system is that image's, and /workspace has a
copy of the current project. All of it can be changed, and is thrown away.
On Windows, do works so with no image too, on the programs of WSL's distribution.

Input, output and signals pass through. The exit code is the command's, or 128
plus the signal that ended it, or:
    1  you did not confirm
    2  there was no terminal to confirm on
  124  --timeout passed
  125  a13n-sandbox or the daemon failed, or --max-output was reached
  126  the command could not be run
  127  the command was not found`

type doFlags struct {
	property string
	spec     sandbox.Spec
	once     sandbox.Once
	command  run.Command
	egress   egressflags.Flags
	archives route.Archives
	syncTar  string
	// timeoutMs is zero for none.
	timeoutMs uint64
	dryRun    bool
	confirm   confirm.Flags
}

func newDoCommand() *cobra.Command {
	f := &doFlags{property: route.Untrusted}
	cmd := &cobra.Command{
		Use:   "do [flags] -- CMD [ARG...]",
		Short: "Run a command in a fresh sandbox",
		Long:  doHelp,
		Example: `  a13n-sandbox do --payload . -- ./script.sh
  a13n-sandbox do --write --sync-tar build.tar --memory 2GiB --timeout 10m -- make
  a13n-sandbox do --image python:3.13 -- python -m unittest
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
	f.register(cmd)
	return cmd
}

func (f *doFlags) register(cmd *cobra.Command) {
	set, spec, once := cmd.Flags(), &f.spec, &f.once
	set.SortFlags = false
	set.Var(&property{to: &f.property}, "require", "choose the boundary by this `property`")
	_ = cmd.RegisterFlagCompletionFunc("require", cobra.FixedCompletions(route.Properties(), cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	set.StringVar(&once.Devcontainer, route.DevcontainerFlag, "", "of the project's dev containers, use the one in .devcontainer/`NAME`")
	registerRoot(cmd, spec)
	set.StringArrayVar(&once.Payloads, "payload", nil, "copy this `path` of the current folder to /workspace, read-only, and start there")
	set.StringArrayVar(&once.Mounts, "mount", nil, "show a file or directory: `type=bind,source=S,destination=D[,readonly]`")
	set.StringArrayVar(&once.Include, "include", nil, "let the command have the credentials at this `path` or pattern, such as .env")
	set.BoolVar(&once.Write, "write", false, "allow changes to the working directory, in a temporary overlay")
	set.StringVar(&f.archives.Import, "import-tar", "", "start with the changes in this `file`; implies --write")
	set.StringVar(&f.archives.Export, "export-tar", "", "save the changes to this `file`; implies --write")
	set.StringVar(&f.syncTar, "sync-tar", "", "import this `file` if it exists, and export to it")
	set.StringVarP(&once.Workdir, "workdir", "w", "", "run in this `directory`")
	set.StringVarP(&once.User, "user", "u", "", "run as `NAME[:GROUP]`, by name or number")
	f.command.RegisterEnv(set)
	set.BoolVarP(&f.command.Terminal, "tty", "t", false, "run the command on a terminal")
	f.egress.RegisterAllowEgress(cmd)
	f.egress.Register(cmd)
	set.Var(quantity.Milliseconds(&f.timeoutMs), "timeout", "kill the command after this `time`, such as 30s")
	set.Var(quantity.Size(&spec.MemoryBytes), "memory", "kill the command if it takes more than this `size`, such as 512m")
	set.Var(quantity.Millicores(&spec.Millicores), "cpus", "slow the command to this `number` of processors, such as 0.5")
	set.Var(quantity.Count(&spec.PIDs), "pids", "kill the command if it wants more than this `number` of processes and threads")
	set.Var(quantity.Size(&once.OutputBytes), "max-output", "kill the command if it prints more than this `size`")
	set.StringVar(&once.Audit, "audit", "", "append the audit log to this `file`; - is stderr")
	set.BoolVar(&f.dryRun, "dry-run", false, "print the plan, and create nothing")
	f.confirm.Register(set)
}

func (f *doFlags) run(cmd *cobra.Command, argv []string) error {
	ctx := cmd.Context()
	launch, err := f.prepare(cmd, argv)
	if err != nil {
		return err
	}
	if f.dryRun {
		text, err := launch.DryRun(ctx)
		if err == nil {
			_, err = io.WriteString(cmd.OutOrStdout(), text)
		}
		return err
	}
	if launch.Exposure != "" {
		text, err := launch.Describe(ctx)
		if err != nil {
			return err
		}
		confirm.Warn(launch.Exposure)
		if err := f.confirm.Ask(ctx, text); err != nil {
			return err
		}
	}
	// Elsewhere, stderr is kept for the command's own.
	if tty.Is(os.Stderr) || f.spec.Preset != "" {
		ctx = observed(ctx)
	}
	return launch.Run(ctx)
}

func (f *doFlags) prepare(cmd *cobra.Command, argv []string) (*route.Launch, error) {
	var given []string
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Name != "require" && flag.Name != "dry-run" && flag.Name != "yes" {
			given = append(given, flag.Name)
		}
	})
	chosen, err := route.Choose(f.property, runtime.GOOS, given)
	if err != nil {
		return nil, err
	}
	if f.once.Variables, err = f.command.Environment(); err != nil {
		return nil, err
	}
	f.once.Argv, f.once.Terminal, f.once.Timeout = argv, f.command.Terminal, time.Duration(f.timeoutMs)*time.Millisecond
	f.spec.Once = &f.once
	if err := cmp.Or(drivers.SettleRoot(&f.spec), f.settleNetwork(), f.settleArchives()); err != nil {
		return nil, err
	}
	return chosen.Prepare(cmd.Context(), f.spec, f.archives)
}

func (f *doFlags) settleNetwork() (err error) {
	request, err := f.egress.Request()
	if err != nil || request == nil {
		return err
	}
	if f.spec.Network = sandbox.NetworkListed; request.Public {
		f.spec.Network = sandbox.NetworkPublic
	}
	f.spec.AllowHosts, f.spec.Secrets, f.spec.Rules = request.Hosts, request.Secrets, request.Rules
	f.spec.PrivateRanges, err = sandbox.PrivateRanges()
	return err
}

// settleArchives turns --sync-tar into the other two.
func (f *doFlags) settleArchives() error {
	if f.syncTar == "" {
		return nil
	}
	if f.archives != (route.Archives{}) {
		return errors.New("--sync-tar is --import-tar and --export-tar in one: give it alone")
	}
	f.archives.Export = f.syncTar
	if _, err := os.Stat(f.syncTar); !errors.Is(err, os.ErrNotExist) {
		f.archives.Import = f.syncTar
	}
	return nil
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
