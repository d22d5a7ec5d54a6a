package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/a13n-sandbox/internal/egressflags"
	"a13n-sandbox/cmd/internal/preset"
	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/sandbox"
)

// specFlags are those that fill in a Spec.
type specFlags struct {
	asked  sandbox.Spec
	egress egressflags.Flags
	ask    askFlag
	ttlMs  uint64
	labels []string
}

func (f *specFlags) register(cmd *cobra.Command) {
	flags, spec := cmd.Flags(), &f.asked
	registerRoot(cmd, spec)
	flags.StringVar((*string)(&spec.Home), "home-mount", string(sandbox.HomeNone), "mount your home directory at "+sandbox.HomePath+": `none`, ro or rw")
	flags.StringVar((*string)(&spec.Network), "network", "", "`public`, open or none (default public)")
	flags.Var(quantity.OrNone(quantity.Size(&spec.MemoryBytes), &spec.Lifted.Memory), "memory", "limit memory to this `size`, such as 2g, or none (default three quarters of the machine's)")
	flags.Var(quantity.Millicores(&spec.Millicores), "cpus", "limit CPU use to this `number` of cores")
	flags.Var(quantity.OrNone(quantity.Count(&spec.PIDs), &spec.Lifted.PIDs), "pids", fmt.Sprintf("limit processes and threads to this `number`, or none (default %d)", sandbox.DefaultPIDs))
	flags.Var(quantity.Milliseconds(&f.ttlMs), "ttl", "end and delete the sandbox after this `time`, such as 2h")
	flags.StringArrayVar(&f.labels, "label", nil, "mark the sandbox with `KEY=VALUE`, which list can filter by")
	registerPorts(cmd, &spec.Ports)
	f.egress.Register(cmd)
	f.ask.register(cmd)
	for flag, complete := range map[string]cobra.CompletionFunc{
		"home-mount": cobra.FixedCompletions([]string{"none", "ro", "rw"}, cobra.ShellCompDirectiveNoFileComp),
		"network":    cobra.FixedCompletions([]string{"public", "open", "none"}, cobra.ShellCompDirectiveNoFileComp),
	} {
		_ = cmd.RegisterFlagCompletionFunc(flag, complete) // fails only for a flag that is not there
	}
}

func (f *specFlags) spec() (sandbox.Spec, error) {
	spec := f.asked
	request, err := f.egress.Request()
	if err != nil {
		return spec, err
	}
	if request != nil {
		spec.AllowHosts, spec.Secrets, spec.Rules = request.Hosts, request.Secrets, request.Rules
	}
	if spec.AskMs = f.ask.ms; spec.AskMs > 0 && spec.Network != "" && spec.Network != sandbox.NetworkListed {
		return spec, fmt.Errorf("--ask is about the hosts that a list lacks, and --network %s has no list: choose one", spec.Network)
	}
	if spec.PrivateRanges, err = sandbox.PrivateRanges(); err != nil {
		return spec, err
	}
	if f.ttlMs != 0 {
		spec.Expires = time.Now().UTC().Add(time.Duration(f.ttlMs) * time.Millisecond)
	}
	for _, label := range f.labels {
		key, value, _ := strings.Cut(label, "=")
		if _, taken := spec.Labels[key]; taken {
			return spec, fmt.Errorf("--label %.64q is given twice", key)
		} else if spec.Labels == nil {
			spec.Labels = map[string]string{}
		}
		spec.Labels[key] = value
	}
	err = drivers.SettleRoot(&spec)
	return spec, err
}

// registerRoot adds --preset, --image and --driver.
func registerRoot(cmd *cobra.Command, spec *sandbox.Spec) {
	flags := cmd.Flags()
	flags.Func("preset", "install the tools of this `preset`: "+strings.Join(preset.Names(), ", ")+", or a file", notEmpty(&spec.Preset))
	flags.Func("image", "start from the image with this `reference`, in place of a preset", notEmpty(&spec.Image))
	flags.StringVar(&spec.Driver, "driver", "", "use this `driver`, such as native, apple, container or kubernetes (default the one in your settings, or the first that can run)")
	flags.Func("runtime-class", "with --driver kubernetes, run the pod under the RuntimeClass of this `name`, such as kata", notEmpty(&spec.RuntimeClass))
	// These fail only for a flag that is not there.
	_ = cmd.RegisterFlagCompletionFunc("preset", cobra.FixedCompletions(preset.Names(), cobra.ShellCompDirectiveDefault))
	_ = cmd.RegisterFlagCompletionFunc("driver", func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return drivers.Names(), cobra.ShellCompDirectiveNoFileComp
	})
}

// notEmpty keeps a shell variable that is unset from choosing the default root, which under do is this machine's.
func notEmpty(to *string) func(string) error {
	return func(text string) error {
		if *to = text; text == "" {
			return errors.New("it is empty")
		}
		return nil
	}
}
