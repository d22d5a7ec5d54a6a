//go:build linux

package upgrade

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

const releaseCommit = "0188c85"

// buildRelease returns the last release's CLI, and the image under test with that release's daemon.
func buildRelease(t *testing.T) (cli, image string) {
	inRoot := func(args ...string) *exec.Cmd {
		return exec.Command("git", append([]string{"-C", "../.."}, args...)...)
	}
	if said, err := inRoot("cat-file", "-e", releaseCommit+"^{commit}").CombinedOutput(); err != nil {
		t.Skipf("the commit %s is not in this clone: %v: %s", releaseCommit, err, said)
	}
	base, source, programs := harness.NeedImage(t), harness.Directory(t), harness.Directory(t)
	archive := filepath.Join(source, "source.tar")
	output(t, inRoot("archive", "--output", archive, releaseCommit))
	output(t, exec.Command("tar", "-xf", archive, "-C", source))
	// The Makefile's flags, so that the libraries come from the build cache.
	build := exec.Command("go", "build", "-tags=grpcnotrace", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", programs+"/", "./cmd/a13n-envd", "./cmd/a13n-sandbox")
	build.Dir, build.Env = source, append(os.Environ(), "CGO_ENABLED=0")
	output(t, build)

	image = "a13n-sandbox-release:" + mark()
	dockerfile := "FROM " + base + "\nCOPY a13n-envd /usr/local/bin/\nLABEL test=" + image + "\n"
	require.NoError(t, os.WriteFile(filepath.Join(programs, "Dockerfile"), []byte(dockerfile), 0o600))
	output(t, exec.Command("docker", "build", "--quiet", "--tag", image, programs))
	t.Cleanup(func() { output(t, exec.Command("docker", "image", "rm", image)) })
	return filepath.Join(programs, "a13n-sandbox"), image
}

// mark returns a word that no other run has.
func mark() string { return strings.ToLower(rand.Text()[:10]) }
