package doctor

import (
	"context"
	"runtime"
	"slices"

	"a13n-sandbox/cmd/a13n-sandbox/internal/route"
	"a13n-sandbox/cmd/internal/engine"
	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/userconfig"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// routes tells, of each property that `do` can require, whether the facilities found add up to its route.
func routes(ctx context.Context, found []*eipv1.Facility) (offered []*eipv1.Facility) {
	named := func(name string) *eipv1.Facility {
		if i := slices.IndexFunc(found, func(f *eipv1.Facility) bool { return f.GetName() == name }); i >= 0 {
			return found[i]
		}
		return unknown(name, "it was not tried")
	}
	for _, property := range route.Properties() {
		chosen, err := route.Choose(property, runtime.GOOS, nil)
		switch {
		case err != nil:
			offered = append(offered, missing(property, err.Error(), "run the command on a machine that has the route"))
		case property == route.UntrustedWindows:
			offered = append(offered, offer(chosen, named("windows_sandbox_driver")))
		case property == route.Untrusted && runtime.GOOS == "windows":
			offered = append(offered, offer(chosen, named("wsl_driver")))
		case property == route.LinuxCompatibility && runtime.GOOS == "windows":
			offered = append(offered, offer(chosen, wsl(ctx, chosen)))
		case property == route.LinuxCompatibility:
			offered = append(offered, offer(chosen, daemon()))
		case property == route.ProjectReproducibility:
			offered = append(offered, offer(chosen, named("devcontainer"), chosenEngine(named)))
		default:
			offered = append(offered, offer(chosen, daemon(), named("namespaces"), named("overlay"), named("seccomp")))
		}
	}
	return offered
}

// offer lets a need that is missing outweigh one that is unknown.
func offer(r route.Route, needs ...*eipv1.Facility) *eipv1.Facility {
	for _, state := range []eipv1.Availability_Enum{eipv1.Availability_MISSING, eipv1.Availability_UNKNOWN} {
		for _, need := range needs {
			if need.GetState() == state {
				return &eipv1.Facility{Name: r.Property, State: state, Detail: "it needs " + need.GetName() + ": " + need.GetDetail(), Remedy: need.GetRemedy()}
			}
		}
	}
	return &eipv1.Facility{Name: r.Property, State: eipv1.Availability_AVAILABLE, Detail: "do can run a command in " + r.Boundary}
}

// daemon returns nil if there is one.
func daemon() *eipv1.Facility {
	if _, err := envd.Find(); err != nil {
		return missing("a13n-envd", "it is not there", "put a13n-envd beside this program, or on PATH")
	}
	return nil
}

// wsl returns nil if there is a distribution. It need not be able to confine a command.
func wsl(ctx context.Context, r route.Route) *eipv1.Facility {
	if err := r.Check(ctx); err != nil {
		return notAvailable(ctx, "WSL", err)
	}
	return nil
}

func chosenEngine(named func(string) *eipv1.Facility) *eipv1.Facility {
	config, err := userconfig.Load()
	if err != nil {
		return missing("your configuration", err.Error(), "correct that file")
	}
	chosen, err := engine.Find(config.Engine)
	if err != nil {
		return missing("a container engine", "none can be run", "install Docker or Podman, or name one in A13N_SANDBOX_ENGINE")
	}
	return named(chosen.Name())
}
