package session

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"a13n-sandbox/identity"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/internal/cgroup"
	"a13n-sandbox/session/internal/link/linkpb"
)

// Plan tells what a Session in workingDirectory would get, or why a daemon
// with these options would not start. It changes nothing.
func Plan(options Options, workingDirectory string) (*eipv1.SessionPlan, error) {
	if err := errors.Join(options.resolveSources(), options.checkFacilities()); err != nil {
		return nil, err
	}
	b := Boundary{Network: eipv1.EgressMode_INHERIT, restricted: options.Restricted}
	if options.Egress.Enabled() && !options.Egress.Optional {
		b.Network = options.Egress.Mode
	}
	if err := newLimiter(cgroup.Discover().Foresee(), &options, b).check(options.cgroupLimits()); err != nil {
		return nil, fmt.Errorf("confinement.limits: %w", err)
	}
	jailer, err := newJailer(&options)
	if err != nil {
		return nil, err
	}
	setup, err := jailer.setupFor(workerSpec{workingDirectory: workingDirectory, boundary: b, commands: options.Commands.Enabled()})
	if err != nil {
		return nil, err
	}
	var masked []string
	for _, mount := range setup.GetJail().GetMounts() {
		for _, mask := range mount.GetMasks() {
			masked = append(masked, mask.GetPath())
		}
	}
	return &eipv1.SessionPlan{
		Masked:    masked,
		Boundary:  boundaries{&options}.Describe(b),
		Mounts:    describeMounts(setup.GetJail()),
		Limits:    options.Confinement.GetLimits(),
		Variables: slices.Sorted(maps.Keys(identity.ParseEnvironment(setup.GetCommands().GetEnvironment()))),
	}, nil
}

func describeMounts(jail *linkpb.Jail) (mounts []*eipv1.PlannedMount) {
	hidden := map[string]bool{"": true}
	for _, private := range jail.GetPrivate() {
		if !hidden[private.GetPath()] {
			hidden[private.GetPath()] = true
			mounts = append(mounts, &eipv1.PlannedMount{Kind: eipv1.MountKind_HIDE, Target: private.GetPath()})
		}
	}
	for _, m := range jail.GetMounts() {
		mounts = append(mounts, &eipv1.PlannedMount{
			Kind:     eipv1.MountKind_Enum(eipv1.MountKind_Enum_value[m.GetKind().String()]),
			Target:   m.GetTarget(),
			Source:   m.GetSource(),
			ReadOnly: m.GetReadOnly(),
			Optional: m.GetOptional(),
		})
	}
	return mounts
}
