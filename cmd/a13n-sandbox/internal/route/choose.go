// Package route runs one command in the boundary that a required property calls for: [Choose], then [Route.Prepare].
// It asks for no confirmation, so the caller must gate every Route that has an Exposure.
package route

import (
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

	// system is the GOOS that it needs, or empty for any. elsewhere is what to say on another.
	system, elsewhere string
	// flags are those of `do` that it can enforce, unless it is the confined route, which has all.
	flags  []string
	driver sandbox.OnceDriver
}

var routes = []Route{
	{
		Property: LinuxCompatibility, Boundary: "a plain local Session", Reason: "it needs only Linux, and gets no containment",
		Exposure: "This is no containment: the command runs on this machine, and can do whatever you can.",
		system:   "linux", elsewhere: "it runs on this machine, which is not Linux: use a named sandbox (a13n-sandbox create)",
		flags: []string{"workdir", "env", "tty", "timeout"}, driver: drivers.Local,
	},
	{
		Property: ProjectReproducibility, Boundary: "the project's dev container", Reason: "it needs the tools that the project declares",
		Exposure: "The project decides what its dev container reaches: it can change the project's files, mount yours, and run commands on this machine.",
		flags:    []string{"workdir", "env", "tty", "timeout", DevcontainerFlag}, driver: drivers.Devcontainer,
	},
	{
		Property: Untrusted, Boundary: "a confined sandbox", Reason: "it must be kept from this machine's files and network",
		system: "linux", elsewhere: "it confines commands with Linux's namespaces: here, use a named sandbox (a13n-sandbox create)",
		driver: drivers.Confined,
	},
	{Property: UntrustedWindows, system: "windows", elsewhere: "it needs Windows Sandbox, which a13n-sandbox cannot drive"},
}

// Properties lists all that [Choose] knows, those that it refuses included.
func Properties() []string {
	properties := make([]string, len(routes))
	for i, r := range routes {
		properties[i] = r.Property
	}
	return properties
}

// Choose returns the one route that serves property on the system goos, with the given flags of `do`.
// It asks the machine nothing, and never answers with another property's route.
func Choose(property, goos string, flags []string) (Route, error) {
	i := slices.IndexFunc(routes, func(r Route) bool { return r.Property == property })
	if i < 0 {
		return Route{}, fmt.Errorf("%q is no property: require one of %s", property, strings.Join(Properties(), ", "))
	}
	r := routes[i]
	// An image brings its own Linux.
	hasImage := property == Untrusted && (slices.Contains(flags, "image") || slices.Contains(flags, "preset"))
	if r.Boundary == "" || r.system != "" && r.system != goos && !hasImage {
		return Route{}, fmt.Errorf("%s has no route: %s", property, r.elsewhere)
	}
	return r, r.checkFlags(flags)
}

func (r Route) checkFlags(flags []string) error {
	for _, flag := range flags {
		if flag == DevcontainerFlag && r.Property != ProjectReproducibility {
			return fmt.Errorf("%s has no dev container to choose: leave --%s out, or require %s", r.Property, flag, ProjectReproducibility)
		}
		if r.Property != Untrusted && !slices.Contains(r.flags, flag) {
			return fmt.Errorf("%s cannot enforce --%s in %s: leave it out, or require %s", r.Property, flag, r.Boundary, Untrusted)
		}
	}
	return nil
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
