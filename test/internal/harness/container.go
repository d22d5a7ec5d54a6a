//go:build linux

package harness

import (
	"cmp"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// ImageName is that of the image under test, which may not have been built.
func ImageName() string { return cmp.Or(os.Getenv("SANDBOX_TEST_IMAGE"), "a13n-sandbox:local") }

// NeedImage returns ImageName, and calls Lacks unless Docker has it.
func NeedImage(t testing.TB) string {
	t.Helper()
	if exec.Command("docker", "image", "inspect", ImageName()).Run() != nil {
		Lacks(t, "Docker on this machine with the image "+ImageName()+": run make image-sandbox")
	}
	return ImageName()
}

// The main thread cannot end, so it must never be one that enters another network.
func init() { runtime.LockOSThread() }

// InNetworkOf calls do on a thread in a process's network namespace, where its sockets and children then stay.
func InNetworkOf(pid string, do func() error) error {
	namespace, err := os.Open("/proc/" + pid + "/ns/net")
	if err != nil {
		return err
	}
	defer namespace.Close()
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with this goroutine
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			done <- err
			return
		}
		done <- do()
	}()
	return <-done
}
