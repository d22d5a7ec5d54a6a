//go:build linux

package deploy

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

var (
	image = harness.ImageName()
	// nodeAddress is set on the test cluster's node.
	nodeAddress = os.Getenv("SANDBOX_TEST_NODE_ADDRESS")
)

func TestMain(m *testing.M) { harness.Main(m) }

func needDocker(t *testing.T) {
	t.Helper()
	if os.Getenv("SANDBOX_TEST_DEPLOY") != "1" {
		t.Skip("runs in make test-deploy, with Docker")
	}
	harness.NeedNamespaces(t)
	t.Parallel()
}

func needCluster(t *testing.T) {
	t.Helper()
	if nodeAddress == "" {
		t.Skip("runs in make test-deploy, on the cluster")
	}
	t.Parallel()
}

// try returns a command's output, or if it fails all that it wrote.
func try(stdin string, argv ...string) (string, error) {
	var stdout, stderr strings.Builder
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String() + stderr.String(), err
	}
	return strings.TrimSpace(stdout.String()), nil
}

func feed(t *testing.T, stdin string, argv ...string) string {
	t.Helper()
	output, err := try(stdin, argv...)
	require.NoError(t, err, "%q\n%s", argv, output)
	return output
}

func run(t *testing.T, argv ...string) string {
	t.Helper()
	return feed(t, "", argv...)
}

// logOnFailure shows a command's output if the test fails.
func logOnFailure(t *testing.T, argv ...string) {
	t.Cleanup(func() {
		if t.Failed() {
			output, _ := exec.Command(argv[0], argv[1:]...).CombinedOutput()
			t.Logf("%q\n%s", argv, output)
		}
	})
}

// eventually is for a check that starts a program, and so must not run often.
func eventually(t *testing.T, what string, reached func() bool) {
	t.Helper()
	require.Eventually(t, reached, harness.Patience, 500*time.Millisecond, "gave up waiting until %s", what)
}

func write(t *testing.T, path, text string, mode os.FileMode) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), mode))
}

func newName() string { return "a13n-deploy-" + strings.ToLower(rand.Text()[:10]) }
