//go:build linux

package egress

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"a13n-sandbox/test/internal/harness"
)

// world is nil unless the tests run in a closed network.
var world *mocks

// TestMain runs the tests again in a network namespace that has only the mocks.
// Where it cannot, each test says what it lacks.
func TestMain(m *testing.M) {
	if !harness.Enclose(unix.CLONE_NEWNET) {
		harness.Main(m)
		return
	}
	directory, err := os.MkdirTemp("", "a13n-egress-")
	if err == nil {
		defer os.RemoveAll(directory)
		world, err = newMocks(directory)
	}
	if err == nil {
		err = world.Enter()
	}
	if err != nil {
		panic(err)
	}
	harness.Main(m)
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
