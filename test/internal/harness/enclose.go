//go:build linux

package harness

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

const enclosedVariable = "SANDBOX_TEST_ENCLOSED"

// Enclose, called first in a TestMain, runs the tests again with mounts of their
// own and the namespaces in cloneFlags, and exits as they do. It returns true in
// that second run, and false where there can be none.
func Enclose(cloneFlags uintptr) bool {
	if os.Getenv(enclosedVariable) != "" {
		if cloneFlags&unix.CLONE_NEWPID != 0 {
			if err := unix.Mount("proc", "/proc", "proc", 0, ""); err != nil {
				panic(os.NewSyscallError("mount /proc", err))
			}
		}
		return true
	}
	if os.Geteuid() != 0 {
		return false
	}
	// Modules cannot be downloaded from a closed network. If this fails, the build there says why.
	_ = exec.Command("go", "list", "-deps", "a13n-sandbox/cmd/...").Run()
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	// Not /tmp, of which each confined Session has its own: the daemon's files must lie where only masks hide them.
	cmd.Env = append(os.Environ(), enclosedVariable+"=true", "TMPDIR=/var/tmp")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: cloneFlags, Unshareflags: unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	if _ = cmd.Run(); cmd.ProcessState != nil {
		os.Exit(cmd.ProcessState.ExitCode())
	}
	return false
}
