package route

import (
	"fmt"
	"slices"
	"strings"
)

// The properties that a command can require.
const (
	LinuxCompatibility     = "linux_compatibility"
	ProjectReproducibility = "project_reproducibility"
	Untrusted              = "untrusted"
	UntrustedWindows       = "untrusted_windows"
)

// devcontainerFlag is the one flag that the confined route lacks.
const devcontainerFlag = "devcontainer"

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
	flags []string
}

var routes = []Route{
	{
		Property: LinuxCompatibility, Boundary: "a plain local Session", Reason: "it needs only Linux, and gets no containment",
		Exposure: "This is no containment: the command runs on this machine, and can do whatever you can.",
		system:   "linux", elsewhere: "it runs on this machine, which is not Linux: use a named sandbox (a13n-sandbox create)",
		flags: []string{"workdir", "env", "tty", "timeout"},
	},
	{
		Property: ProjectReproducibility, Boundary: "the project's dev container", Reason: "it needs the tools that the project declares",
		Exposure: "The project decides what its dev container reaches: it can change the project's files, mount yours, and run commands on this machine.",
		flags:    []string{"workdir", "env", "tty", "timeout", devcontainerFlag},
	},
	{
		Property: Untrusted, Boundary: "a confined sandbox", Reason: "it must be kept from this machine's files and network",
		system: "linux", elsewhere: "it confines commands with Linux's namespaces: here, use a named sandbox (a13n-sandbox create)",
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
	if r.Boundary == "" || r.system != "" && r.system != goos {
		return Route{}, fmt.Errorf("%s has no route: %s", property, r.elsewhere)
	}
	for _, flag := range flags {
		if flag == devcontainerFlag && property != ProjectReproducibility {
			return Route{}, fmt.Errorf("%s has no dev container to choose: leave --%s out, or require %s", property, flag, ProjectReproducibility)
		}
		if property != Untrusted && !slices.Contains(r.flags, flag) {
			return Route{}, fmt.Errorf("%s cannot enforce --%s in %s: leave it out, or require %s", property, flag, r.Boundary, Untrusted)
		}
	}
	return r, nil
}
