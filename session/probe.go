package session

import (
	"cmp"
	"context"
	"os"
	"strings"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/confine"
)

// Probe tries each facility that confinement uses, as a Session would. Like a Supervisor, it reaps all of the process's children.
func Probe(ctx context.Context) ([]*eipv1.Facility, error) {
	scratch, err := os.MkdirTemp("", "a13n-envd-probe-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	lower, err := os.MkdirTemp(scratch, "")
	if err != nil {
		return nil, err
	}
	spool, err := os.MkdirTemp(scratch, "")
	if err != nil {
		return nil, err
	}
	self := Execution{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
	v, err := NewSupervisor("probe", 1, Options{Execution: self, Limits: DefaultLimits(), SpoolDirectory: spool}, zap.NewNop())
	if err != nil {
		return nil, err
	}
	if self.UID == 0 {
		lower = "/"
	}

	seccomp := probeSeccomp()
	namespaces := v.try(ctx, trial{
		name: "namespaces", needs: seccomp, network: eipv1.EgressMode_DENY,
		success: "a Session can have its own mounts, processes and network",
		remedy:  cmp.Or(confine.UserNamespaceRemedy(os.DirFS("/proc/sys"), self.UID), confine.Remedy(unix.EPERM)),
	})
	overlay := v.try(ctx, trial{
		name: "overlay", needs: namespaces, network: eipv1.EgressMode_DENY, overlays: []string{lower},
		success: "a directory can have a temporary writable layer",
		remedy:  "load the overlay module; the directory must not lie on two overlays already, as it may in nested containers",
	})
	egress := v.try(ctx, trial{
		name: "egress", needs: namespaces, network: eipv1.EgressMode_CONTROLLED,
		success: "a Session's traffic can be led through its gateway",
		remedy:  "load the kernel's nftables modules; in a container, add NET_ADMIN",
	})
	return []*eipv1.Facility{namespaces, overlay, v.probeCgroups(), seccomp, egress}, nil
}

// A trial is a worker that starts only if a facility works.
type trial struct {
	name string
	// needs is the facility that this one depends on. Without it the trial is skipped, since a failure would prove nothing.
	needs    *eipv1.Facility
	network  eipv1.EgressMode_Enum
	overlays []string

	success, remedy string
}

func (v *Supervisor) try(ctx context.Context, t trial) *eipv1.Facility {
	if t.needs.GetState() != eipv1.Availability_AVAILABLE {
		return &eipv1.Facility{Name: t.name, State: eipv1.Availability_UNKNOWN, Detail: "it cannot be tried without " + t.needs.GetName()}
	}
	switch err := v.startOnce(ctx, t); {
	case err == nil:
		return &eipv1.Facility{Name: t.name, State: eipv1.Availability_AVAILABLE, Detail: t.success}
	case wire.TypeOf(err) == eipv1.ErrorType_UNSUPPORTED:
		// The message ends in a generic remedy. t.remedy is more exact, unless the kernel lacks the call.
		cause, guess, _ := strings.Cut(wire.AsError(err).GetMessage(), "; ")
		if guess == confine.Remedy(unix.ENOSYS) {
			t.remedy = guess
		}
		return &eipv1.Facility{Name: t.name, State: eipv1.Availability_MISSING, Detail: cause, Remedy: t.remedy}
	default:
		return &eipv1.Facility{Name: t.name, State: eipv1.Availability_UNKNOWN, Detail: err.Error()}
	}
}

func (v *Supervisor) startOnce(ctx context.Context, t trial) (err error) {
	v.options.Confinement = &eipv1.Confinement{ReadOnlyRoot: true, Overlays: t.overlays, IsolateSockets: t.overlays != nil}
	if err := v.options.resolveSources(); err != nil {
		return err
	}
	if v.workers.jailer, err = newJailer(v.options); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, workerPatience)
	defer cancel()
	w, err := v.workers.startWorker(ctx, workerSpec{workingDirectory: "/", boundary: Boundary{Network: t.network}, commandForgotten: func(string) {}})
	if err != nil {
		return err
	}
	return w.stop()
}

func probeSeccomp() *eipv1.Facility {
	if err := confine.TryFilter(); err != nil {
		return &eipv1.Facility{
			Name: "seccomp", State: eipv1.Availability_MISSING, Detail: err.Error(),
			Remedy: "use an x86-64 or arm64 kernel with CONFIG_SECCOMP_FILTER, outside any profile that refuses the seccomp call",
		}
	}
	return &eipv1.Facility{Name: "seccomp", State: eipv1.Availability_AVAILABLE, Detail: "system calls can be filtered"}
}

func (v *Supervisor) probeCgroups() *eipv1.Facility {
	available, detail := ProbeCgroups()
	if available {
		v.options.Confinement = &eipv1.Confinement{
			ReadOnlyRoot: true,
			Limits:       &eipv1.SessionLimits{MemoryBytes: 1 << 30, ProcessCount: 64, CpuMillicores: 100, CpuTimeMs: 1000},
		}
		err := v.options.tryLimits(v.workers.cgroups)
		if err == nil {
			return &eipv1.Facility{Name: "cgroups", State: eipv1.Availability_AVAILABLE, Detail: detail}
		}
		detail = err.Error()
	}
	remedy := "run as root, or on cgroup v2 in a delegated scope: systemd-run --user --scope -p Delegate=yes COMMAND"
	if os.Geteuid() == 0 {
		remedy = "mount /sys/fs/cgroup writable, with the cpu, memory and pids controllers"
	}
	return &eipv1.Facility{Name: "cgroups", State: eipv1.Availability_MISSING, Detail: detail, Remedy: remedy}
}
