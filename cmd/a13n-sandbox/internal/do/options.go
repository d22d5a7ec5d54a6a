// Package do runs one command in a fresh, confined sandbox on this machine. It is
// a Host like any other: all that confines the command is a13n-envd's work.
package do

import (
	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/egressflags"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/quantity"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Options are what a run asks for. The unexported ones come only from flags.
type Options struct {
	Command run.Command
	Limits  eipv1.SessionLimits
	// Policy is nil for no network. Egress flags replace it.
	Policy *eipv1.EgressPolicy
	// Current stands in for this program's directory, unless it is empty.
	Current  string
	Workdir  string
	Payloads []string
	// Include has the paths and patterns of credentials that the command is to have.
	Include []string
	Write   bool
	// Narrow shows of this machine only what programs need, and Folders read-only.
	Narrow  bool
	Folders []string

	egress                        egressflags.Flags
	user, audit                   string
	mounts                        []string
	importTar, exportTar, syncTar string
}

// Register adds a flag for each option that a command line has.
func (o *Options) Register(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringArrayVar(&o.Payloads, "payload", nil, "copy this `path` of the current folder to /workspace, read-only, and start there")
	set.StringArrayVar(&o.mounts, "mount", nil, "show a file or directory: `type=bind,source=S,destination=D[,readonly]`")
	set.StringArrayVar(&o.Include, "include", nil, "let the command have the credentials at this `path` or pattern, such as .env")
	set.BoolVar(&o.Write, "write", false, "allow changes to the working directory, in a temporary overlay")
	set.StringVar(&o.importTar, "import-tar", "", "start with the changes in this `file`; implies --write")
	set.StringVar(&o.exportTar, "export-tar", "", "save the changes to this `file`; implies --write")
	set.StringVar(&o.syncTar, "sync-tar", "", "import this `file` if it exists, and export to it")
	set.StringVarP(&o.Workdir, "workdir", "w", "", "run in this `directory`")
	set.StringVarP(&o.user, "user", "u", "", "run as `NAME[:GROUP]`, by name or number")
	o.Command.RegisterEnv(set)
	set.BoolVarP(&o.Command.Terminal, "tty", "t", false, "run the command on a terminal")
	o.egress.RegisterAllowEgress(cmd)
	o.egress.Register(cmd)
	set.Var(quantity.Milliseconds(&o.Limits.WallTimeMs), "timeout", "kill the command after this `time`, such as 30s")
	set.Var(quantity.Size(&o.Limits.MemoryBytes), "memory", "kill the command if it takes more than this `size`, such as 512m")
	set.Var(quantity.Millicores(&o.Limits.CpuMillicores), "cpus", "slow the command to this `number` of processors, such as 0.5")
	set.Var(quantity.Count(&o.Limits.ProcessCount), "pids", "kill the command if it wants more than this `number` of processes and threads")
	set.Var(quantity.Size(&o.Limits.OutputBytes), "max-output", "kill the command if it prints more than this `size`")
	set.StringVar(&o.audit, "audit", "", "append the audit log to this `file`; - is stderr")
}
