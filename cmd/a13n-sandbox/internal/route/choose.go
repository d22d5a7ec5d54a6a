// Package route runs one command in the boundary that a required property calls for: [Choose], then [Route.Prepare].
// It asks for no confirmation, so the caller must gate every Route that has an Exposure.
package route

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/internal/sandbox"
)

// The properties that a command can require.
const (
	LinuxCompatibility     = "linux_compatibility"
	ProjectReproducibility = "project_reproducibility"
	Untrusted              = "untrusted"
	UntrustedWindows       = "untrusted_windows"
)

// DevcontainerFlag is the one flag that the confined route lacks.
const DevcontainerFlag = "devcontainer"

// A Route is the boundary that serves a property.
type Route struct {
	Property string
	// Boundary is what the command runs in, and Reason what that gives.
	Boundary, Reason string
	// Exposure is what the user has to agree to. It is empty for a route that contains the command.
	Exposure string

	// systems are those on which it works, by GOOS. elsewhere is what a property's first route says where it has none.
	systems   []string
	elsewhere string
	// goos is the one that it was chosen for.
	goos string
	// flags are those of `do` that it can enforce, unless it is a confined route.
	flags []string
	// driver is nil for the two routes of Windows that have a root of their own.
	driver sandbox.OnceDriver
	// examiner is nil if the route needs no other program.
	examiner sandbox.Examiner
}

var plainFlags = []string{"workdir", "env", "tty", "timeout"}

// routes has those of one property side by side.
var routes = []Route{
	{
		Property: LinuxCompatibility, Boundary: "a plain local Session", Reason: "it needs only Linux, and gets no containment",
		Exposure: "This is no containment: the command runs on this machine, and can do whatever you can.",
		systems:  []string{"linux"}, elsewhere: "it runs on this machine, which is not Linux: use a named sandbox (a13n-sandbox create)",
		flags: plainFlags, driver: drivers.Local,
	},
	{
		Property: LinuxCompatibility, Boundary: "a plain Session in WSL", Reason: "it needs only Linux, and gets no containment",
		Exposure: "This is no containment: in WSL the command has your drives and can run the programs of Windows, so it can do whatever you can.",
		systems:  []string{"windows"}, flags: plainFlags, driver: drivers.WSLShell, examiner: drivers.WSLShell,
	},
	{
		Property: ProjectReproducibility, Boundary: "the project's dev container", Reason: "it needs the tools that the project declares",
		Exposure: "The project decides what its dev container reaches: it can change the project's files, mount yours, and run commands on this machine.",
		// Its janitor is a shell script, and shares a descriptor with the CLI.
		systems: []string{"linux", "darwin"}, elsewhere: "it cannot run a dev container from Windows itself: run a13n-sandbox in WSL",
		flags: append([]string{DevcontainerFlag}, plainFlags...), driver: drivers.Devcontainer, examiner: drivers.Devcontainer,
	},
	{
		Property: Untrusted, Boundary: "a confined sandbox", Reason: "it must be kept from this machine's files and network",
		systems: []string{"linux"}, elsewhere: "it confines commands with Linux's namespaces: here, use a named sandbox (a13n-sandbox create)",
		driver: drivers.Confined,
	},
	{
		Property: Untrusted, Boundary: "a confined sandbox", Reason: "it must be kept from this machine's files and network",
		systems: []string{"windows"}, examiner: drivers.WSLShell,
	},
	{
		Property: UntrustedWindows, Boundary: "Windows Sandbox", Reason: "it is a program of Windows that must be kept from this machine's files and network",
		Exposure: "This opens Windows Sandbox in a window, which stays until you close it. Nothing but an exit code comes back.",
		systems:  []string{"windows"}, elsewhere: "it needs Windows Sandbox, and this machine is not Windows",
		flags: []string{"payload", "include", "workdir", "env", "timeout"}, examiner: drivers.WindowsSandbox,
	},
}

// Properties lists all that [Choose] knows, those that it refuses included.
func Properties() (properties []string) {
	for _, r := range routes {
		properties = append(properties, r.Property)
	}
	return slices.Compact(properties)
}

// PropertiesOn lists those that have a route on the system goos.
func PropertiesOn(goos string) []string {
	return slices.DeleteFunc(Properties(), func(property string) bool {
		_, err := Choose(property, goos, nil)
		return err != nil
	})
}

// Choose returns the one route that serves property on the system goos, with the given flags of `do`.
// It asks the machine nothing, and never answers with another property's route.
func Choose(property, goos string, flags []string) (Route, error) {
	i := slices.IndexFunc(routes, func(r Route) bool { return r.Property == property })
	if i < 0 {
		return Route{}, fmt.Errorf("%q is no property: require one of %s", property, strings.Join(Properties(), ", "))
	}
	if own := slices.IndexFunc(routes, func(r Route) bool { return r.Property == property && slices.Contains(r.systems, goos) }); own >= 0 {
		i = own
	} else if hasImage := slices.Contains(flags, "image") || slices.Contains(flags, "preset"); property != Untrusted || !hasImage { // an image brings its own Linux
		return Route{}, fmt.Errorf("%s has no route: %s", property, routes[i].elsewhere)
	}
	r := routes[i]
	r.goos = goos
	return r, r.checkFlags(flags)
}

// Check asks this machine for the other programs that the route needs, and fails as a [sandbox.Examiner] does.
func (r Route) Check(ctx context.Context) error {
	if r.examiner == nil {
		return nil
	}
	return r.examiner.Examine(ctx)
}

func (r Route) checkFlags(flags []string) error {
	for _, flag := range flags {
		if flag == DevcontainerFlag && r.Property != ProjectReproducibility {
			return fmt.Errorf("%s has no dev container to choose: leave --%s out, or require %s", r.Property, flag, ProjectReproducibility)
		}
		if r.Property != Untrusted && !slices.Contains(r.flags, flag) {
			return r.CannotEnforce("--" + flag)
		}
	}
	return nil
}

// CannotEnforce refuses a setting that only a confined route has, and names that only where it could run the command.
func (r Route) CannotEnforce(setting string) error {
	remedy := "leave it out"
	if r.Property != UntrustedWindows && slices.Contains(PropertiesOn(r.goos), Untrusted) {
		remedy += ", or require " + Untrusted
	}
	return fmt.Errorf("%s cannot enforce %s in %s: %s", r.Property, setting, r.Boundary, remedy)
}

// flagsOf names, as `do` would, what spec asks for that not every route has.
func flagsOf(spec sandbox.Spec) []string {
	o := spec.Once
	asked := map[string]bool{
		"image": spec.Image != "", "preset": spec.Preset != "", "driver": spec.Driver != "",
		"payload": len(o.Payloads) > 0, "mount": len(o.Mounts) > 0, "write": o.Write, "sync-tar": o.Archives, "user": o.User != "",
		"allow-host": spec.Network == sandbox.NetworkListed, "allow-egress": spec.Network == sandbox.NetworkPublic,
		"memory": spec.MemoryBytes > 0, "cpus": spec.Millicores > 0, "pids": spec.PIDs > 0, "max-output": o.OutputBytes > 0,
		"audit": o.Audit != "", DevcontainerFlag: o.Devcontainer != "",
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(asked)), func(flag string) bool { return !asked[flag] })
}
