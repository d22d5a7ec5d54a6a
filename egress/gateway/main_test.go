package gateway

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"a13n-sandbox/egress/netns"
)

const insideVariable = "EGRESS_TEST_INSIDE"

// The main thread cannot end, so it must never be one that enters a Session.
func init() { runtime.LockOSThread() }

// TestMain runs the tests again in a closed network namespace, where all of
// 10/8 and 11/8 is this machine and nothing else exists.
func TestMain(m *testing.M) {
	if os.Getenv(insideVariable) != "" {
		if err := errors.Join(netns.RaiseLoopback(), claimNetwork(10), claimNetwork(11)); err != nil {
			unavailable(err)
		}
		goleak.VerifyTestMain(m)
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), insideVariable+"=true")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET, Pdeathsig: unix.SIGKILL}
	if os.Getuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		unavailable(err)
	}
	os.Exit(cmd.ProcessState.ExitCode())
}

func unavailable(err error) {
	fmt.Println("these tests need a network namespace:", err)
	if os.Getenv("CI") == "true" {
		os.Exit(1)
	}
	os.Exit(0)
}

// claimNetwork gives loopback a class A address, and with it the network.
func claimNetwork(first byte) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq(fmt.Sprint("lo:", first))
	if err != nil {
		return err
	}
	return errors.Join(request.SetInet4Addr([]byte{first, 0, 0, 1}), unix.IoctlIfreq(fd, unix.SIOCSIFADDR, request))
}
