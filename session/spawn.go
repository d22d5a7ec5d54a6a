package session

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"a13n-sandbox/identity"
	"a13n-sandbox/session/internal/confine"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/internal/proctree"
	"a13n-sandbox/session/internal/reaper"
)

// killPatience is how long killed processes get to be gone.
const killPatience = 2 * time.Second

// A child is this binary, started again as a worker or a gateway.
type child struct {
	pid     int
	started uint64 // in clock ticks; zero if it died too soon to tell
	pidfd   int
	reaped  chan struct{}
}

const ownProgram = "/proc/self/exe"

// spawn starts program, which is this binary or a copy, forking on the calling thread. It fills in the rest of attr.
func spawn(children *reaper.Reaper, program, argument string, attr *syscall.ProcAttr) (_ *child, err error) {
	p := &child{pidfd: -1, reaped: make(chan struct{})}
	attr.Dir, attr.Env = "/", append(runtimeEnvironment(), attr.Env...)
	attr.Sys.PidFD = &p.pidfd
	if p.pid, err = children.Spawn(program, []string{"a13n-envd", argument}, attr, p.changed); err != nil {
		return nil, err
	}
	return p, nil
}

// spawnWorker starts a worker, in the namespaces of joined unless that is nil.
func spawnWorker(children *reaper.Reaper, linkEnd *os.File, setup *linkpb.Setup, joined *place) (*child, error) {
	devNull, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer devNull.Close()
	attr := &syscall.ProcAttr{
		Files: []uintptr{0: devNull.Fd(), 1: devNull.Fd(), 2: uintptr(unix.Stderr), link.WorkerDescriptor: linkEnd.Fd()},
		// A terminal's Ctrl-C then reaches only the daemon, which shuts the worker down in order.
		Sys: &syscall.SysProcAttr{Setsid: true},
	}
	if setup.GetJail() != nil && joined == nil {
		confine.Prepare(attr.Sys, setup.GetJail())
	}
	var p *child
	fork := func() (err error) {
		p, err = spawn(children, ownProgram, link.WorkerArgument, attr)
		return err
	}
	switch {
	case joined != nil && setup.GetNoNewPrivs():
		err = joined.handles.Join(func() error { return identity.ForkWithNoNewPrivs(fork) })
	case joined != nil:
		err = joined.handles.Join(fork)
	case setup.GetNoNewPrivs():
		err = identity.WithNoNewPrivs(fork)
	default:
		err = fork()
	}
	if err != nil {
		return nil, err
	}
	if seen, err := proctree.Read(p.pid); err == nil {
		p.started = seen.Started
	}
	return p, nil
}

// runtimeEnvironment has only what steers the Go runtime. What commands inherit goes over the link.
func runtimeEnvironment() (env []string) {
	for _, name := range []string{"GOTRACEBACK", "GORACE", "GOCOVERDIR"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func (p *child) changed(pid int, status unix.WaitStatus) {
	if status.Stopped() {
		// A command may stop its worker, and every call would hang. It is unreaped, so pid is still its own.
		_ = unix.Kill(pid, unix.SIGCONT)
		return
	}
	close(p.reaped)
}

func (p *child) kill() error {
	defer unix.Close(p.pidfd)
	_ = unix.PidfdSendSignal(p.pidfd, unix.SIGKILL, nil, 0) // it may be dead already
	select {
	case <-p.reaped:
		return nil
	case <-time.After(killPatience):
		return errors.New("the process would not die")
	}
}
