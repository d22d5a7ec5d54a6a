package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// askDrivers tells of each driver whether it can run, and of those for named sandboxes what they can enforce.
func askDrivers(ctx context.Context) []*eipv1.Facility {
	manager, err := drivers.Open()
	examiners, examinersErr := drivers.Examiners()
	if err := cmp.Or(err, examinersErr); err != nil {
		return []*eipv1.Facility{unknown("drivers", err.Error())}
	}
	names, byName := manager.DriverNames(), map[string]sandbox.Examiner{}
	for _, examiner := range examiners {
		if byName[examiner.Name()] = examiner; !slices.Contains(names, examiner.Name()) {
			names = append(names, examiner.Name())
		}
	}
	rows := make([][]*eipv1.Facility, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() { rows[i] = askDriver(ctx, manager, name, byName[name]) })
	}
	asking.Wait()
	return slices.Concat(rows...)
}

// askDriver takes nil for a driver that is no Examiner.
func askDriver(ctx context.Context, manager *sandbox.Manager, name string, examiner sandbox.Examiner) []*eipv1.Facility {
	row := strings.ReplaceAll(name, "-", "_") + "_driver"
	if examiner != nil {
		if err := examiner.Examine(ctx); err != nil {
			return []*eipv1.Facility{notAvailable(ctx, row, err)}
		} else if !slices.Contains(manager.DriverNames(), name) {
			return []*eipv1.Facility{available(row, "it can run a command")}
		}
	}
	can, err := manager.Abilities(ctx, name)
	if err != nil {
		return []*eipv1.Facility{notAvailable(ctx, row, err)}
	}
	return []*eipv1.Facility{available(row, "it can make sandboxes"), users(name, can), limits(name, can)}
}

// notAvailable takes a driver that has run out of time for unknown.
func notAvailable(ctx context.Context, row string, err error) *eipv1.Facility {
	if lack, ok := errors.AsType[*sandbox.UnavailableError](err); ok && ctx.Err() == nil {
		return missing(row, err.Error(), cmp.Or(lack.Remedy, "mend that cause, or use another driver"))
	}
	return unknown(row, err.Error())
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
