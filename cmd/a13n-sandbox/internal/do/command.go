// Package do runs one command in a fresh sandbox on this machine. It is a Host
// like any other: all that confines the command is a13n-envd's work.
package do

import (
	"errors"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/egressflags"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const help = `Run a command in a fresh sandbox, and remove the sandbox afterwards.

The file system is this machine's, read-only. Home directories and /run are
hidden, and HOME and /tmp are empty and temporary. There is no network, and no
variable is inherited. The command runs as you, or as nobody if you are root.
It starts in the current directory if that is visible, and otherwise in HOME.

Input, output and signals pass through. The exit code is the command's, or 128
plus the signal that ended it, or:
  124  --timeout passed
  125  a13n-sandbox or the daemon failed, or --max-output was reached
  126  the command could not be run
  127  the command was not found`

type flags struct {
	command run.Command
	egress  egressflags.Flags
	limits  eipv1.SessionLimits

	user, workdir, audit          string
	payloads, mounts              []string
	write, dryRun                 bool
	importTar, exportTar, syncTar string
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
  a13n-sandbox do --allow-host example.com -- curl https://example.com`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 0 || len(args) == 0 {
				return errors.New("put the command after --, as in: a13n-sandbox do -- ls -l")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			f.command.Argv = args
			s, err := f.sandbox()
			if err != nil {
				return err
			}
			if f.dryRun {
				return s.printPlan(cmd.Context(), cmd.OutOrStdout())
			}
			return s.run(cmd.Context())
		},
	}
	f.register(cmd)
	return cmd
}

func (f *flags) register(cmd *cobra.Command) {
	set := cmd.Flags()
	set.SortFlags = false
	set.StringArrayVar(&f.payloads, "payload", nil, "copy this `path` of the current folder to /workspace, read-only, and start there")
	set.StringArrayVar(&f.mounts, "mount", nil, "show a file or directory: `type=bind,source=S,destination=D[,readonly]`")
	set.BoolVar(&f.write, "write", false, "allow changes, in a temporary overlay that also shows the working directory")
	set.StringVar(&f.importTar, "import-tar", "", "start with the changes in this `file`; implies --write")
	set.StringVar(&f.exportTar, "export-tar", "", "save the changes to this `file`; implies --write")
	set.StringVar(&f.syncTar, "sync-tar", "", "import this `file` if it exists, and export to it")
	set.StringVarP(&f.workdir, "workdir", "w", "", "run in this `directory`")
	set.StringVarP(&f.user, "user", "u", "", "run as `NAME[:GROUP]`, by name or number")
	f.command.RegisterEnv(set)
	set.BoolVarP(&f.command.Terminal, "tty", "t", false, "run the command on a terminal")
	f.egress.RegisterAllowEgress(cmd)
	f.egress.Register(cmd)
	set.Var(milliseconds(&f.limits.WallTimeMs), "timeout", "kill the command after this `time`, such as 30s")
	set.Var(size(&f.limits.MemoryBytes), "memory", "kill the command if it takes more than this `size`, such as 512m")
	set.Var(millicores(&f.limits.CpuMillicores), "cpus", "slow the command to this `number` of processors, such as 0.5")
	set.Var(count(&f.limits.ProcessCount), "pids", "kill the command if it wants more than this `number` of processes and threads")
	set.Var(size(&f.limits.OutputBytes), "max-output", "kill the command if it prints more than this `size`")
	set.StringVar(&f.audit, "audit", "", "append the audit log to this `file`; - is stderr")
	set.BoolVar(&f.dryRun, "dry-run", false, "print the plan, and create nothing")
}
