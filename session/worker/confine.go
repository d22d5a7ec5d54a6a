package worker

import (
	"errors"
	"os"
	"path/filepath"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/sys/unix"

	"a13n-sandbox/identity"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/confine"
	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/internal/shortage"
	"a13n-sandbox/session/worker/internal/process"
)

// retained holds the descriptors that a worker opened before it gave up its rights.
type retained struct {
	confine.Entered
	// rank is nil unless the Session is confined.
	rank *process.OOMRank
}

// becomeSession gives the process the Session's confinement and account.
// The order matters: each step gives up a right that the one before it needed.
func becomeSession(setup *linkpb.Setup) (entered retained, err error) {
	// For ps, which would otherwise show "exe". Only the owner of /proc/self may write it.
	_ = os.WriteFile("/proc/self/comm", []byte("envd-worker"), 0)
	restoreSignals()

	account, jail := setup.GetAccount(), setup.GetJail()
	if account != nil {
		// First, so that a path that the Host named is opened without root's groups.
		if err := identity.JoinGroups(account.GetGroups()); err != nil {
			return entered, err
		}
	}
	if jail != nil {
		if entered.Entered, err = confine.Enter(jail, account); err != nil {
			return entered, err
		}
		entered.rank = process.OpenOOMRank()
	}
	if account != nil {
		if err := identity.Become(account.GetUid(), account.GetGid(), account.GetGroups()); err != nil {
			return entered, err
		}
	}
	if jail != nil {
		if err := identity.Limit(jail.GetCapabilities()); err != nil {
			return entered, err
		}
	}
	if setup.GetNoNewPrivs() && !identity.HasNoNewPrivs() {
		return entered, errors.New("no_new_privs is not set")
	}
	return entered, identity.ForbidInspection()
}

// setUpFailure words an error of becomeSession for the Host.
func setUpFailure(err error) error {
	if source, ok := errors.AsType[*confine.SourceError](err); ok && source.Unreachable() {
		return wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "%v", err)
	}
	if remedy := confine.Remedy(err); remedy != "" {
		return wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "cannot set up the Session: %v; %s", err, remedy)
	}
	return wire.Errorf(shortage.BusyOr(eipv1.ErrorType_UNSUPPORTED, err), "cannot set up the Session: %v", err)
}

// restoreSignals resets every ignored signal to its default. nohup, a shell's & and posix_spawn leave signals ignored, and
// commands would inherit that and ignore Ctrl-C. It makes raw system calls, since Go does not track some of these signals.
func restoreSignals() {
	const lastSignal, maskBytes, ignore = 64, 8, 1
	for signal := uintptr(1); signal <= lastSignal; signal++ {
		var current, byDefault [4]uint64 // each a struct sigaction, with the handler first
		_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, signal, 0, uintptr(unsafe.Pointer(&current)), maskBytes, 0, 0)
		if errno == 0 && current[0] == ignore {
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&byDefault)), 0, maskBytes, 0, 0)
		}
	}
}

// resolveDirectory returns the working directory with its links resolved.
func resolveDirectory(path string) (string, error) {
	resolved, err := path, process.CheckDirectory(path)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(path)
	}
	if err == nil && !utf8.ValidString(resolved) {
		err = errors.New("it resolves to a path that is not UTF-8")
	}
	if err != nil {
		return "", wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "uid %d cannot work in %q: %v", os.Getuid(), path, err)
	}
	return resolved, nil
}
