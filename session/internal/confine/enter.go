package confine

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"a13n-sandbox/egress/netns"
	"a13n-sandbox/identity"
	"a13n-sandbox/session/internal/link/linkpb"
)

// SudoCapabilities are what root keeps in a WritableRoot: enough to own files,
// install packages and switch accounts, and nothing that reaches past the Session.
const SudoCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
	1<<unix.CAP_KILL | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_SETFCAP |
	1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_SYS_CHROOT | 1<<unix.CAP_AUDIT_WRITE

// Prepare sets the attributes that start a worker in new namespaces for jail.
func Prepare(attr *syscall.SysProcAttr, jail *linkpb.Jail) {
	attr.Cloneflags = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC
	if jail.GetNetwork() != linkpb.Network_NETWORK_INHERITED {
		attr.Cloneflags |= unix.CLONE_NEWNET
	}
	if jail.GetRootless() != nil {
		// Only ambient capabilities outlast the exec of a process that is not root.
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.AmbientCaps = []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_SETPCAP, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_NET_BIND_SERVICE,
			unix.CAP_DAC_OVERRIDE, // for an overlay's work directory, which has mode 0
		}
	}
}

// Check tells which capability root lacks to confine Sessions, if any. An
// ordinary user needs none, and finds out about user namespaces on first use.
func Check(network linkpb.Network) error {
	if os.Geteuid() != 0 {
		return nil
	}
	needed := []identity.Capability{identity.SysAdmin, identity.SysChroot, identity.SetPCap}
	if network != linkpb.Network_NETWORK_INHERITED {
		needed = append(needed, identity.NetAdmin)
	}
	return identity.Require(needed...)
}

// Remedy returns the likeliest fix for a failure to make namespaces or mounts, or "" if it knows none.
func Remedy(err error) string {
	switch {
	case errors.Is(err, unix.ENOSYS):
		return "confinement needs Linux 5.12, and a seccomp profile that allows its mount calls"
	case errors.Is(err, unix.ENODEV):
		return "the kernel lacks that file system: load its module"
	case errors.Is(err, unix.ENOSPC):
		return "a limit on namespaces is reached or zero: raise the sysctls user.max_*_namespaces"
	case !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EACCES):
		return ""
	case os.Geteuid() == 0:
		return "confinement needs namespaces and mounts: use `docker run --cap-add SYS_ADMIN --cap-add NET_ADMIN`, " +
			"and under AppArmor also `--security-opt apparmor=unconfined`"
	default:
		return "without root, confinement needs user namespaces: see the sysctls kernel.unprivileged_userns_clone " +
			"and kernel.apparmor_restrict_unprivileged_userns"
	}
}

// Entered holds the descriptors that Enter has opened for the worker.
type Entered struct {
	// Sockets are the gateway's, in the worker's network namespace.
	Sockets []*os.File
	Layers  []Layer
	// Listener, unless it is nil, is the seccomp listener. Each rename blocks until it is answered there.
	Listener *os.File
}

// Enter sets up a worker that was started with Prepare or Join.
// The worker keeps the capabilities to switch to account, which may be nil. The caller then calls identity.Limit.
func Enter(jail *linkpb.Jail, account *linkpb.Account) (entered Entered, err error) {
	if jail.GetJoined() {
		// The primary's commands can see this process already.
		// Without this they could trace a thread that has dropped its capabilities, and so control the threads that have not.
		err = identity.ForbidInspection()
	} else {
		entered, err = setUpNamespaces(jail, account)
	}
	if err != nil {
		return entered, err
	}
	if err := identity.Bound(jail.GetCapabilities()); err != nil {
		return entered, err
	}
	var more []ruleSet
	if jail.GetSingleId() {
		more = append(more, callTable.feignOwners)
	}
	if jail.GetReportsRenames() {
		entered.Listener, err = installReportingFilter(more...)
	} else {
		_, err = installFilter(everyThread, more...)
	}
	return entered, err
}

// setUpNamespaces makes the ID maps, the network and the mounts of new namespaces.
func setUpNamespaces(jail *linkpb.Jail, account *linkpb.Account) (entered Entered, err error) {
	if os.Getpid() != 1 {
		return entered, errors.New("the worker is not in a PID namespace of its own")
	}
	if ids := jail.GetRootless(); ids != nil {
		if err := mapOwnIDs(ids); err != nil {
			return entered, err
		}
	}
	switch jail.GetNetwork() {
	case linkpb.Network_NETWORK_LOOPBACK:
		err = netns.RaiseLoopback()
	case linkpb.Network_NETWORK_GATEWAY:
		entered.Sockets, err = netns.Capture()
	}
	if err != nil {
		return entered, err
	}
	entered.Layers, err = buildView(jail, account)
	return entered, err
}

// mapOwnIDs writes the worker's own ID maps. The daemon cannot write them: it forbids inspection, and its child inherits that until the exec.
func mapOwnIDs(ids *linkpb.Account) error {
	for _, file := range [][2]string{
		{"setgroups", "deny"},
		{"gid_map", fmt.Sprintf("%[1]d %[1]d 1", ids.GetGid())},
		{"uid_map", fmt.Sprintf("%[1]d %[1]d 1", ids.GetUid())},
	} {
		if err := os.WriteFile("/proc/self/"+file[0], []byte(file[1]), 0); err != nil {
			return err
		}
	}
	return nil
}
