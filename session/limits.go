package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"go.uber.org/zap"

	"a13n-sandbox/proto/cgroupfs"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/cgroup"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/internal/shortage"
)

var errOwnCgroups = errors.New("commands run as the daemon's own account, so they could leave their cgroup: " +
	"confine Sessions (sandbox.mode or confinement), or run the daemon as root")

// ProbeCgroups reports whether this process could enforce every limit that
// takes a cgroup, and if not, what would help. It changes nothing.
func ProbeCgroups() (available bool, detail string) {
	machine := cgroup.Discover().Foresee()
	var (
		causes []string
		denied = map[string][]string{}
	)
	for r := range cgroupfs.ResourceCount {
		if err := machine.Check(r); err != nil {
			if denied[err.Error()] == nil {
				causes = append(causes, err.Error())
			}
			denied[err.Error()] = append(denied[err.Error()], r.String())
		}
	}
	if len(causes) == 0 {
		return true, fmt.Sprintf("cgroup v%d can limit processes, memory and CPU", machine.Version(cgroupfs.Memory))
	}
	for i, cause := range causes {
		causes[i] = "no " + strings.Join(denied[cause], ", ") + ": " + cause
	}
	return false, strings.Join(causes, "; ")
}

// findCgroups discovers the machine's cgroups, and removes those of dead daemons, in the background.
// It blocks only if Sessions have limits, since the daemon may then have to move to a cgroup of its own.
func (o *Options) findCgroups(log *zap.Logger) (func() *cgroup.Machine, error) {
	discover := cgroup.Discover
	if o.cgroupLimits() != (cgroupfs.Limits{}) {
		settled, err := cgroup.Discover().Settle()
		if err != nil {
			return nil, fmt.Errorf("confinement.limits cannot be enforced: %w", err)
		}
		discover = func() *cgroup.Machine { return settled }
	}
	find := sync.OnceValue(func() *cgroup.Machine {
		machine := discover()
		if err := machine.Sweep(); err != nil {
			log.Warn("cannot remove the cgroups of a daemon that died", zap.Error(err))
		}
		return machine
	})
	go find()
	return find, nil
}

// cgroupLimits returns those of a Session's limits that take a cgroup.
func (o *Options) cgroupLimits() cgroupfs.Limits {
	limits := o.Confinement.GetLimits()
	return cgroupfs.Limits{
		cgroupfs.Processes: limits.GetProcessCount(),
		cgroupfs.Memory:    limits.GetMemoryBytes(),
		cgroupfs.CPUTime:   limits.GetCpuTimeMs(),
		cgroupfs.CPURate:   limits.GetCpuMillicores(),
	}
}

// A limiter is one Session's cgroups, as its worker may use them.
type limiter struct {
	machine *cgroup.Machine
	cgroups *cgroup.Session
	// escapeErr is non-nil if commands could, without sudo, write the cgroup files that limit them.
	escapeErr error

	// isShared says that cgroups are a primary Session's, which closes them.
	isShared bool
	// running has the ID of each command that the worker has started and not ended.
	running sync.Map
}

func newLimiter(machine *cgroup.Machine, o *Options, b Boundary) *limiter {
	return &limiter{machine: machine, cgroups: machine.NewSession(o.cgroupLimits()), escapeErr: o.checkEscape(machine, b)}
}

// share returns the limiter of a companion, whose commands count against the same limits.
func (l *limiter) share() *limiter {
	return &limiter{machine: l.machine, cgroups: l.cgroups, escapeErr: l.escapeErr, isShared: true}
}

// close kills the commands that l has started, and removes their cgroups. The worker must have exited.
func (l *limiter) close() (err error) {
	if !l.isShared {
		return l.cgroups.Close()
	}
	for id := range l.running.Range {
		if c, missing := l.cgroups.Command(id.(uint64)); missing == nil {
			_, endErr := c.End(false)
			err = errors.Join(err, endErr)
		}
	}
	return err
}

// checkEscape returns an error if commands both own their cgroup files and can reach them writable.
// Confinement by itself shows them only read-only.
func (o *Options) checkEscape(machine *cgroup.Machine, b Boundary) error {
	uid := uint32(os.Geteuid())
	if uid != o.Execution.UID {
		return nil
	}
	if uid != 0 && !o.confines(b) {
		return errOwnCgroups
	}
	for _, mount := range o.Confinement.GetMounts() {
		if !mount.GetReadOnly() && machine.ShowsThrough(mount.GetSource()) {
			return fmt.Errorf("commands could leave their cgroup through the mount of %s: make it read-only, or mount less", mount.GetSource())
		}
	}
	return nil
}

// tryLimits sets the limits of every Session once, so that start-up fails if they cannot be.
func (o *Options) tryLimits(machine func() *cgroup.Machine) error {
	limits := o.cgroupLimits()
	if limits == (cgroupfs.Limits{}) {
		return nil
	}
	l := newLimiter(machine(), o, Boundary{restricted: o.Restricted})
	err := l.check(limits)
	if err == nil {
		_, err = l.cgroups.Start(cgroupfs.Limits{})
	}
	if err = errors.Join(err, l.cgroups.Close()); err != nil {
		return fmt.Errorf("confinement.limits: %w", err)
	}
	return nil
}

// lack returns the reason why r cannot be limited, or nil if it can.
func (l *limiter) lack(r cgroupfs.Resource) error {
	return cmp.Or(l.machine.Check(r), l.escapeErr)
}

func (l *limiter) check(limits cgroupfs.Limits) error {
	for r := range cgroupfs.ResourceCount {
		if err := l.lack(r); err != nil && limits[r] > 0 {
			return fmt.Errorf("%s cannot be enforced: %w", r, err)
		}
	}
	return nil
}

func (l *limiter) start(_ context.Context, request *linkpb.StartCgroup) (*linkpb.CgroupStarted, error) {
	limits := cgroupfs.Limits{
		cgroupfs.Processes: request.GetProcessCount(),
		cgroupfs.Memory:    request.GetMemoryBytes(),
		cgroupfs.CPUTime:   request.GetCpuTimeMs(),
	}
	if err := l.check(limits); err != nil {
		return nil, wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "%v", err)
	}
	switch c, err := l.cgroups.Start(limits); {
	case errors.Is(err, cgroup.ErrFull):
		return nil, wire.Errorf(eipv1.ErrorType_BUSY, "%v: wait for a process to end, or kill one", err)
	case errors.Is(err, cgroup.ErrSpent):
		return nil, wire.Errorf(eipv1.ErrorType_COMMAND_START_FAILED, "%v: open a new Session", err)
	case err != nil:
		return nil, wire.Errorf(shortage.BusyOr(eipv1.ErrorType_UNSUPPORTED, err), "%v", err)
	default:
		l.running.Store(c.ID(), nil)
		return &linkpb.CgroupStarted{Id: c.ID(), JoinFiles: uint32(c.JoinFiles())}, nil
	}
}

func (l *limiter) openJoinFile(_ context.Context, request *linkpb.OpenCgroupJoinFile) (*link.WithFile, error) {
	c, err := l.cgroups.Command(request.GetId())
	if err != nil {
		return nil, err
	}
	joinFile, err := c.OpenJoinFile(int(request.GetIndex()))
	if err != nil {
		return nil, err
	}
	return &link.WithFile{Message: new(linkpb.Done), File: joinFile}, nil
}

func (l *limiter) end(_ context.Context, request *linkpb.EndCgroup) (*linkpb.CgroupEnded, error) {
	c, err := l.cgroups.Command(request.GetId())
	if err != nil {
		return nil, err
	}
	l.running.Delete(c.ID())
	limit, err := c.End(request.GetExited())
	return &linkpb.CgroupEnded{Limit: limit, Survivors: err != nil}, nil
}
