//go:build linux

package native

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userns"
)

// The daemon stays in the machine's network, to dial for the gateway. Each Session has its own.
const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS

// A launching is all that a generation's daemon is started with.
type launching struct {
	mapping userns.Mapping
	// record has the limits.
	record   record
	settings envd.Settings
	// gateway are this machine's variables for the gateway.
	gateway []string
	// request lacks its Format and Variables.
	request launch.Request
	// home is the detached mount of a request that inherits one.
	home *os.File
	// fill, unless it is nil, makes the generation's files while the launcher loads.
	fill func() error
}

// newLaunching has all of r but its root and its home.
func newLaunching(r record) (_ *launching, err error) {
	l := &launching{
		mapping: r.Mapping,
		record:  r,
		request: launch.Request{Hostname: sandbox.HostName(r.Name), Volatile: r.isOnce()},
		settings: envd.Settings{
			DeviceID: r.ID, Socket: launch.RuntimeDirectory + "/" + socketName, RuntimeDirectory: launch.RuntimeDirectory,
			AnyUser: true, Egress: envd.EgressDeny, Expires: r.Spec.Expires, LogLevel: "warn",
		},
	}
	if r.Spec.Network != sandbox.NetworkNone || r.Spec.HasGateway {
		l.settings.Egress, l.settings.PrivateRanges, l.settings.Reach = envd.EgressControlled, r.Spec.PrivateRanges, envd.ReachPublic
		if r.Spec.IsOpen() {
			l.settings.Reach = envd.ReachOpen
		}
		l.settings.PrivateHosts, l.gateway = true, envd.GatewayEnvironment()
	}
	if r.isOnce() {
		l.request.Hostname = "sandbox"
		l.settings.Bounds, err = envd.UserBounds()
	} else {
		l.request.Steps = &launch.Steps{HasHook: r.Spec.KeepsSteps}
		l.request.AuditBytes = sandbox.MaxAuditBytes
	}
	if once := r.Spec.Once; once != nil {
		l.settings.LongestCommand = once.Timeout
	}
	return l, err
}

// A leash ends the daemon when it is closed, or when this process dies, unless keep came first.
type leash struct{ control *os.File }

// keep cannot fail: a daemon that does not hear it has ended, and starts again on use.
func (l leash) keep() {
	_, _ = l.control.Write([]byte{launch.Keep})
	l.close()
}

func (l leash) close() { _ = l.control.Close() }

// start returns once the daemon serves. If it fails, no process is left.
func (g generation) start(ctx context.Context, l *launching) (_ leash, err error) {
	if l.home != nil {
		defer l.home.Close()
	}
	variables, err := l.settings.Variables()
	if err != nil {
		return leash{}, err
	}
	l.request.Format, l.request.Variables = launch.Format, slices.Concat(variables, l.gateway)
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return leash{}, os.NewSyscallError("socketpair", err)
	}
	_ = unix.SetNonblock(ends[0], true) // so that a Close interrupts a Read
	control := os.NewFile(uintptr(ends[0]), "launcher")
	defer func() {
		if err != nil {
			ctx, cancel := sandbox.Regardless(ctx)
			defer cancel()
			_ = control.Close()
			err = errors.Join(err, g.end(ctx))
		}
	}()
	if err := g.spawn(ctx, l, os.NewFile(uintptr(ends[1]), "driver")); err != nil {
		return leash{}, err
	}
	sandbox.Step(ctx, "launcher started")
	if l.fill != nil {
		if err := l.fill(); err != nil {
			return leash{}, err
		}
		sandbox.Step(ctx, "filled")
	}
	defer context.AfterFunc(ctx, func() { _ = control.Close() })()
	return leash{control}, g.instruct(ctx, control, l.request)
}

// spawn starts the launcher, which does nothing until it is instructed. It closes control.
func (g generation) spawn(ctx context.Context, l *launching, control *os.File) error {
	defer control.Close()
	daemon, err := findDaemon()
	if err != nil {
		return err
	}
	lock, err := g.claim()
	if err != nil {
		return err
	}
	defer lock.Close()
	listener, err := g.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	log, err := os.OpenFile(g.path(logName), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(daemon, launch.Command)
	cmd.Env, cmd.Dir, cmd.Stderr = []string{}, g.path(""), log
	cmd.ExtraFiles = []*os.File{control, listener, lock, l.home}
	if l.request.AuditBytes > 0 {
		for _, path := range g.folder.auditPaths() {
			half, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
			if err != nil {
				return err
			}
			defer half.Close()
			cmd.ExtraFiles = append(cmd.ExtraFiles, half)
		}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	site := findSite()
	if site.systemd != nil && site.isInLogin && os.Geteuid() != 0 && !l.record.isOnce() {
		// Without it the sandbox stops at the last logout, and starts again on use.
		if held, err := holdLogin(); err == nil {
			defer held.Close()
			cmd.Stdout = held
		}
	}
	var unlimited error
	if err := l.mapping.StartWhile(cmd, namespaces, func(pid int) { unlimited = g.limit(ctx, site, l.record, pid) }); err != nil {
		return err
	}
	started, err := identify(cmd.Process.Pid)
	go reap(cmd) // only now, since that frees its PID
	if err != nil {
		return err
	}
	return cmp.Or(json.NewEncoder(lock).Encode(started), unlimited)
}

// listen makes the socket here, so that it is the user's and the daemon needs no way to its directory.
func (g generation) listen() (*os.File, error) {
	if err := os.Remove(g.path(socketName)); err != nil && !isAbsent(err) {
		return nil, err
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	listener := os.NewFile(uintptr(fd), socketName)
	// Linux gives the file the mode that the socket has before bind.
	err = cmp.Or(unix.Fchmod(fd, 0o600), g.atSocket(func(path string) error { return unix.Bind(fd, &unix.SockaddrUnix{Name: path}) }))
	if err = cmp.Or(err, unix.Listen(fd, unix.SOMAXCONN)); err != nil {
		return nil, errors.Join(fmt.Errorf("listen on %s: %w", g.path(socketName), err), listener.Close())
	}
	return listener, nil
}

func (g generation) instruct(ctx context.Context, control *os.File, request launch.Request) error {
	// With no newline after it, which the launcher might take for the next word.
	text, err := json.Marshal(request)
	if err != nil {
		return err
	}
	_, _ = control.Write(text) // if the launcher has died, so will the reply
	var reply launch.Reply
	switch err := json.NewDecoder(control).Decode(&reply); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return fmt.Errorf("a13n-envd ended as it started: %s", cmp.Or(g.lastWords(), "it was killed"))
	case reply.Error != "":
		return errors.New(reply.Error)
	default:
		return nil
	}
}

// lastWords returns the start of the log, which has the cause of a crash.
func (g generation) lastWords() string {
	log, err := os.Open(g.path(logName))
	if err != nil {
		return ""
	}
	defer log.Close()
	text := make([]byte, 1000)
	n, _ := log.Read(text)
	return string(bytes.TrimSpace(text[:n]))
}
