// Package launcher turns the first process of a native sandbox's namespaces into its daemon.
// It does so without an exec, since starting the program again would double the cost.
package launcher

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/userns"
	"a13n-sandbox/daemon/audit"
	"a13n-sandbox/daemon/config"
)

// Requested reports whether the process was started as a launcher.
func Requested(args []string) bool { return slices.Equal(args, []string{launch.Command}) }

// Run builds the sandbox that the driver asks for, and calls serve in it.
func Run(serve func(*config.Config) error) error {
	if os.Getpid() != 1 {
		return errors.New("only a13n-sandbox can start this command")
	}
	control := os.NewFile(launch.ControlFD, "control")
	var request launch.Request
	if err := json.NewDecoder(control).Decode(&request); err != nil {
		return fmt.Errorf("read what to launch: %w", err)
	}
	go exitUnlessKept(control)
	var replied sync.Once
	reply := func(failure string) {
		// If the driver has gone, exitUnlessKept notices.
		replied.Do(func() { _ = json.NewEncoder(control).Encode(launch.Reply{Error: failure}) })
	}
	settings, err := prepare(request)
	if err == nil {
		settings.Daemon.Serving = func(isServing bool) {
			if isServing {
				reply("")
			}
		}
		err = serve(settings)
	}
	if err != nil {
		reply(err.Error())
	}
	return err
}

// exitUnlessKept exits unless the driver sends launch.Keep, as when the driver has died.
// This is PID 1, so the kernel then kills the rest of the sandbox.
func exitUnlessKept(control *os.File) {
	var word [1]byte
	if _, err := control.Read(word[:]); err != nil || word[0] != launch.Keep {
		unix.Exit(1)
	}
	_ = control.Close()
}

// prepare builds the sandbox, and returns the daemon's settings. The order matters: each step gives up access that the one before it needed.
func prepare(request launch.Request) (*config.Config, error) {
	if request.Format != launch.Format {
		return nil, errors.New("a13n-envd and a13n-sandbox are of different releases: install both of one")
	}
	time.Local = time.UTC // or the log would read the sandbox's /etc/localtime
	unix.Umask(0)         // so that files get exactly the modes given below
	defer unix.Umask(0o022)

	// These steps run with the user's own IDs, which can open the user's files.
	settings, err := config.Load(config.Serve, nil, request.Variables)
	if err != nil {
		return nil, err
	}
	if request.AuditBytes > 0 {
		unix.CloseOnExec(launch.AuditFD)
		unix.CloseOnExec(launch.AuditFD + 1)
		settings.Daemon.Audit = audit.OpenBounded(os.NewFile(launch.AuditFD, "audit"), os.NewFile(launch.AuditFD+1, "audit"), request.AuditBytes)
	}
	sessions := &settings.Daemon.Sessions
	if sessions.Egress.HasGateway() {
		sessions.Egress.Gateway.ResolverFiles = followResolver()
		if err := sessions.Egress.Gateway.ReadAhead(request.Variables); err != nil {
			return nil, err
		}
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, os.NewSyscallError("mount", err)
	}
	s := &sandbox{Request: request, uid: int(sessions.Execution.UID), gid: int(sessions.Execution.GID)}
	defer s.close()
	if err := s.openMachine(); err != nil {
		return nil, err
	}

	// These steps run as the user namespace's root, still in the machine's file system.
	if err := userns.Enter(); err != nil {
		return nil, err
	}
	if s.isSingle, err = hasSingleID(); err != nil {
		return nil, err
	}
	sessions.SingleID, sessions.OverlayRoot = s.isSingle, request.Machine == nil
	if err := unix.Sethostname([]byte(request.Hostname)); err != nil {
		return nil, os.NewSyscallError("sethostname", err)
	}
	if settings.GRPC.Listener, err = takeDescriptors(); err != nil {
		return nil, err
	}
	if err := s.makeMounts(); err != nil {
		return nil, err
	}
	if err := s.offerHistory(settings); err != nil {
		return nil, fmt.Errorf("mount the history: %w", err)
	}

	// These steps run in the sandbox's file system, which root in the sandbox may have changed in any way.
	if err := s.leaveMachine(); err != nil {
		return nil, err
	}
	settings.Daemon.DefaultWorkingDirectory, err = s.attachMounts(directoryIn(request.Variables))
	if err == nil && request.Machine != nil {
		err = userns.DropCapabilities(s.historyCapabilities())
	}
	return settings, err
}

// directoryIn returns the working directory as it was given: config.Load has followed the machine's links in it.
func directoryIn(variables []string) (directory string) {
	for _, variable := range variables {
		if value, found := strings.CutPrefix(variable, "A13N_ENVD_DEFAULT_WORKING_DIRECTORY="); found {
			directory = value
		}
	}
	return directory
}

// takeDescriptors returns the listener.
// It closes the descriptors inherited from whatever started the driver, such as a pipe whose reader waits for its end.
func takeDescriptors() (*net.UnixListener, error) {
	unix.CloseOnExec(launch.ControlFD)
	unix.CloseOnExec(launch.LockFD)
	inherited := os.NewFile(launch.ListenerFD, "listener")
	listener, err := net.FileListener(inherited)
	if err = errors.Join(err, inherited.Close()); err != nil {
		return nil, err
	}
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		// Every descriptor that this process opened has FD_CLOEXEC, so any other was inherited.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 && fd > unix.Stderr {
			_ = unix.Close(fd)
		}
	}
	return listener.(*net.UnixListener), err
}
