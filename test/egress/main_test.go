//go:build linux

package egress

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"a13n-sandbox/test/internal/harness"
)

const insideVariable = "EGRESS_TEST_INSIDE"

// world is nil unless the tests run in a closed network.
var world *mocks

// TestMain runs the tests again in a network namespace that has only the mocks.
// Where it cannot, each test says what it lacks.
func TestMain(m *testing.M) {
	if os.Getenv(insideVariable) == "" {
		if state := runInside(); state != nil {
			os.Exit(state.ExitCode())
		}
		harness.Main(m)
		return
	}
	directory, err := os.MkdirTemp("", "a13n-egress-")
	if err == nil {
		defer os.RemoveAll(directory)
		world, err = newMocks(directory)
	}
	if err == nil {
		err = errors.Join(world.furnish(), unix.Mount(world.path("resolv.conf"), "/etc/resolv.conf", "", unix.MS_BIND, ""))
	}
	if err != nil {
		panic(err)
	}
	harness.Main(m)
}

// runInside returns nil if there can be no namespace.
func runInside() *os.ProcessState {
	if os.Geteuid() != 0 {
		return nil
	}
	// Modules cannot be downloaded from inside. If this fails, the build there says why.
	_ = exec.Command("go", "list", "-deps", "a13n-sandbox/cmd/...").Run()
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	// Not /tmp, of which each Session has its own: the daemon's files must lie where only masks hide them.
	cmd.Env = append(os.Environ(), insideVariable+"=true", "TMPDIR=/var/tmp")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	_ = cmd.Run() // the state tells
	return cmd.ProcessState
}

// begin is the first call of every test.
func begin(t *testing.T, tools ...string) {
	t.Helper()
	t.Parallel()
	if world == nil {
		harness.Lacks(t, "root, with the right to make namespaces")
	}
	need(t, append(tools, "curl")...)
}

func need(t *testing.T, tools ...string) {
	t.Helper()
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			harness.Lacks(t, tool)
		}
	}
}

// output runs a program of the test's own.
func output(argv ...string) (string, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	stderr := new(strings.Builder)
	cmd.Stderr = stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", filepath.Base(argv[0]), err, stderr)
	}
	return strings.TrimSpace(string(stdout)), nil
}
