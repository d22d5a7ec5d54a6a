package identity

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/psx"
)

// A Capability is one of root's powers, with the name that Docker has for it.
type Capability struct {
	bit  uint
	name string
}

// The capabilities that a daemon may need.
var (
	SetUID    = Capability{unix.CAP_SETUID, "SETUID"}
	SetGID    = Capability{unix.CAP_SETGID, "SETGID"}
	Kill      = Capability{unix.CAP_KILL, "KILL"}
	SetPCap   = Capability{unix.CAP_SETPCAP, "SETPCAP"}
	SysAdmin  = Capability{unix.CAP_SYS_ADMIN, "SYS_ADMIN"}
	SysChroot = Capability{unix.CAP_SYS_CHROOT, "SYS_CHROOT"}
	NetAdmin  = Capability{unix.CAP_NET_ADMIN, "NET_ADMIN"}
)

// Require names the capabilities that this process lacks, if any, and how to grant them.
func Require(needed ...Capability) error {
	effective, _, err := capabilities()
	if err != nil {
		return err
	}
	var names, flags string
	for _, c := range needed {
		if effective&(1<<c.bit) == 0 {
			names, flags = names+" CAP_"+c.name, flags+" --cap-add "+c.name
		}
	}
	if names == "" {
		return nil
	}
	return fmt.Errorf("the daemon lacks%s: start it with `docker run%s`", names, flags)
}

// Capabilities belong to threads, so psx makes the calls below on all of them.

// Bound drops all but keep, a bit for each capability, from what this process's
// descendants can ever gain.
func Bound(keep uint64) error {
	for bit := uintptr(0); ; bit++ {
		held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, bit, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) {
			return nil // past the kernel's last
		} else if err != nil {
			return os.NewSyscallError("prctl(PR_CAPBSET_READ)", err)
		}
		if held == 1 && keep&(1<<bit) == 0 {
			if _, _, errno := psx.Syscall3(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, bit, 0); errno != 0 {
				return os.NewSyscallError("prctl(PR_CAPBSET_DROP)", errno)
			}
		}
	}
}

// Limit drops all but keep from what this process has, and leaves none to be inherited.
func Limit(keep uint64) error {
	_, permitted, err := capabilities()
	if err != nil {
		return err
	}
	keep &= permitted
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	sets := &[2]unix.CapUserData{
		{Effective: uint32(keep), Permitted: uint32(keep)},
		{Effective: uint32(keep >> 32), Permitted: uint32(keep >> 32)},
	}
	if _, _, errno := psx.Syscall3(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(sets)), 0); errno != 0 {
		return os.NewSyscallError("capset", errno)
	}
	return nil
}

func capabilities() (effective, permitted uint64, err error) {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return 0, 0, os.NewSyscallError("capget", err)
	}
	return uint64(sets[1].Effective)<<32 | uint64(sets[0].Effective), uint64(sets[1].Permitted)<<32 | uint64(sets[0].Permitted), nil
}
