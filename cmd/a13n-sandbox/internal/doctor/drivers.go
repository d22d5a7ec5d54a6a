package doctor

import (
	"context"
	"slices"
	"strings"
	"sync"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// askDrivers tells, of each driver of named sandboxes, whether it can run and what it can enforce.
func askDrivers(ctx context.Context) []*eipv1.Facility {
	manager, err := drivers.Open()
	if err != nil {
		return []*eipv1.Facility{unknown("drivers", err.Error())}
	}
	names := manager.DriverNames()
	rows := make([][]*eipv1.Facility, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() {
			can, err := manager.Abilities(ctx, name)
			switch {
			case err == nil:
				rows[i] = []*eipv1.Facility{available(name+"_driver", "it can make sandboxes"), users(name, can), limits(name, can)}
			case sandbox.IsUnavailable(err) && ctx.Err() == nil:
				rows[i] = []*eipv1.Facility{missing(name+"_driver", err.Error(), "mend that cause, or use another driver")}
			default:
				rows[i] = []*eipv1.Facility{unknown(name+"_driver", err.Error())}
			}
		})
	}
	asking.Wait()
	return slices.Concat(rows...)
}

func users(driver string, can sandbox.Abilities) *eipv1.Facility {
	if can.WhyOnlyRoot != "" {
		return missing(driver+"_users", "with one UID, root is a sandbox's only account: "+can.WhyOnlyRoot,
			"install the uidmap package, and have a range of IDs in /etc/subuid and /etc/subgid")
	}
	return available(driver+"_users", "a sandbox has a range of IDs, so its accounts and sudo are real")
}

func limits(driver string, can sandbox.Abilities) *eipv1.Facility {
	var lacking []string
	for _, limit := range []struct {
		subject  string
		enforced bool
	}{{"memory", can.LimitsMemory}, {"CPUs", can.LimitsCPU}, {"processes", can.LimitsPIDs}} {
		if !limit.enforced {
			lacking = append(lacking, limit.subject)
		}
	}
	if lacking == nil {
		return available(driver+"_limits", "a sandbox's memory, CPUs and processes can be limited")
	}
	return missing(driver+"_limits", "no limit on "+strings.Join(lacking, ", ")+": "+can.WhyNoLimit,
		"mend that cause. Until then such a default is left out, and such a limit that you ask for is refused")
}
