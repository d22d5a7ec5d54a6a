// Package doctor reports which of the facilities that sandboxes use this machine has.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// patience is how long a facility may take to answer before it counts as unknown.
const patience = 20 * time.Second

// NewCommand returns `a13n-sandbox doctor`.
func NewCommand() *cobra.Command {
	var (
		asJSON, isTest bool
		spec           sandbox.Spec
	)
	cmd := &cobra.Command{
		Use:   "doctor [--json | --test [--driver DRIVER] [--image REFERENCE | --preset PRESET]]",
		Short: "Report what this machine offers to sandboxes",
		Long: `Try each facility, and report it as available, as missing with a remedy, or as
unknown if it could not be tried. Then tell what each driver of named sandboxes can
do, and which routes of do --require that adds up to. Where AppArmor restricts user
namespaces, print the command that allows them. The exit code is 0 whatever is found.

With --test, lead a sandbox through a short life instead: commands, a copy, undo, a
rollback, a stop, a reset and each kind of network. It is deleted at the end, and on
Ctrl-C. The exit code is 1 if any of that fails.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if isTest {
				// A write to a pipe that has closed must fail, and not leave the sandbox behind.
				signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
				ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
				defer stop()
				return runTrial(sandbox.Observe(ctx, sandbox.Observer{Build: cmd.ErrOrStderr()}), cmd.OutOrStdout(), cmd.Root().Version, spec)
			} else if spec.Driver+spec.Image+spec.Preset != "" {
				return errors.New("--driver, --image and --preset go with --test")
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), patience)
			defer cancel()
			report := examine(ctx)
			if asJSON {
				_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s\n", wire.AppendJSON(nil, wire.Newest, report))
				return err
			}
			return printTable(cmd.OutOrStdout(), report)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	flags.BoolVar(&isTest, "test", false, "make a sandbox, use it and delete it")
	flags.StringVar(&spec.Driver, "driver", "", "test this `driver` (default the one that create would use)")
	flags.StringVar(&spec.Image, "image", "", "test on the image with this `reference`, which needs /bin/sh")
	flags.StringVar(&spec.Preset, "preset", "", "test on this `preset` (default this machine's programs where a driver can show them, and else blank)")
	cmd.MarkFlagsMutuallyExclusive("json", "test")
	return cmd
}

func examine(ctx context.Context) *eipv1.FacilityReport {
	var checks sync.WaitGroup
	programs := make([]*eipv1.Facility, len(tools))
	for i, t := range tools {
		checks.Go(func() { programs[i] = t.check(ctx) })
	}
	var drivers []*eipv1.Facility
	checks.Go(func() { drivers = askDrivers(ctx) })
	kernel := probeKernel(ctx)
	checks.Wait()
	found := slices.Concat(kernel, programs, drivers)
	return &eipv1.FacilityReport{Facilities: slices.Concat(kernel, appArmor(kernel[0], drivers[0]), programs, drivers, routes(ctx, found))}
}

func probeKernel(ctx context.Context) []*eipv1.Facility {
	report := new(eipv1.FacilityReport)
	err := envd.Ask(ctx, "probe", envd.Environment("TMPDIR"), report)
	if err == nil {
		return report.GetFacilities()
	}
	var facilities []*eipv1.Facility
	for _, name := range []string{"namespaces", "overlay", "cgroups", "seccomp", "egress"} {
		if runtime.GOOS == "linux" {
			facilities = append(facilities, unknown(name, err.Error()))
		} else {
			facilities = append(facilities, missing(name, "only Linux has it", "run sandboxes in a container"))
		}
	}
	return facilities
}

func available(name, detail string) *eipv1.Facility {
	return &eipv1.Facility{Name: name, State: eipv1.Availability_AVAILABLE, Detail: oneLine(detail)}
}

func missing(name, detail, remedy string) *eipv1.Facility {
	return &eipv1.Facility{Name: name, State: eipv1.Availability_MISSING, Detail: oneLine(detail), Remedy: remedy}
}

func unknown(name, detail string) *eipv1.Facility {
	return &eipv1.Facility{Name: name, State: eipv1.Availability_UNKNOWN, Detail: oneLine(detail)}
}

// oneLine makes another program's words fit for a table.
func oneLine(text string) string {
	const longest = 500
	return fmt.Sprintf("%.*s", longest, strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool {
		return r == ' ' || !unicode.IsPrint(r)
	}), " "))
}

// printTable puts a remedy of several lines last, where it can be copied as it is.
func printTable(out io.Writer, report *eipv1.FacilityReport) error {
	var commands string
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, f := range report.GetFacilities() {
		fmt.Fprintf(table, "%s\t%s\t%s\n", f.GetName(), strings.ToLower(f.GetState().String()), oneLine(f.GetDetail()))
		if strings.Contains(f.GetRemedy(), "\n") {
			fmt.Fprint(table, "\t\tremedy: run the command below this table\n")
			commands += "\n" + f.GetRemedy() + "\n"
		} else if f.GetRemedy() != "" {
			fmt.Fprintf(table, "\t\tremedy: %s\n", f.GetRemedy())
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(out, commands)
	return err
}
