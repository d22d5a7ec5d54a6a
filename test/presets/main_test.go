//go:build linux

package presets

import (
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
)

// buildPatience only turns a hung build into a failure.
const buildPatience = 20 * time.Minute

var base = harness.ImageName()

func TestMain(m *testing.M) {
	if os.Getenv(nativeVariable) != "" {
		users.MainWithNetwork(m)
	} else {
		harness.Main(m)
	}
}

// A user runs the CLI with a configuration of their own.
type user struct {
	t   *testing.T
	env []string
	// native, unless it is nil, runs the CLI instead, with no engine.
	native *users.User
}

func newUser(t *testing.T, env ...string) user {
	t.Helper()
	harness.NeedImage(t)
	return user{t: t, env: append([]string{
		"XDG_CONFIG_HOME=" + t.TempDir(), "A13N_SANDBOX_ENGINE=docker", "A13N_SANDBOX_IMAGE=" + base, "A13N_SANDBOX_BUILD_NETWORK=host",
	}, env...)}
}

// Docker colours each write of a build to stderr, so a code can fall anywhere in a line.
var colour = regexp.MustCompile(`\x1b\[\d*m`)

func (u user) try(args ...string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), buildPatience)
	defer cancel()
	var out, said strings.Builder
	cmd := exec.CommandContext(ctx, harness.Binary(u.t, "a13n-sandbox"), args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), u.env...), &out, &said
	if u.native != nil {
		as := u.native.Command()
		cmd.Dir, cmd.Env, cmd.SysProcAttr = as.Dir, as.Env, as.SysProcAttr
	}
	err = cmd.Run()
	return out.String(), colour.ReplaceAllString(said.String(), ""), err
}

func (u user) run(args ...string) (stdout, stderr string) {
	u.t.Helper()
	stdout, stderr, err := u.try(args...)
	require.NoError(u.t, err, "%s%s", stdout, stderr)
	return stdout, stderr
}

// A sandbox has no way out.
type sandbox struct {
	user
	name string
	// progress is what create wrote to stderr.
	progress string
}

// A seal is the flag that keeps a sandbox off the network.
type seal string

const (
	noNetwork   seal = "--network=none"
	emptyPolicy seal = "--allow-host="
)

func (u user) create(preset string, flag seal) sandbox {
	u.t.Helper()
	s := sandbox{user: u, name: "preset-" + mark()}
	_, s.progress = u.run("create", s.name, "--preset", preset, string(flag))
	u.t.Cleanup(func() { u.run("delete", "--yes", s.name) })
	return s
}

func (s sandbox) sh(script string) string {
	s.t.Helper()
	stdout, _ := s.run("exec", s.name, "--", "sh", "-ec", script)
	return stdout
}

var builtImage = regexp.MustCompile(`Building preset .* as (a13n-sandbox-preset:\w+)`)

// own returns a function that notes the image which a build reports. The image is removed after the sandboxes made from now on.
func own(t *testing.T) (claim func(progress string) (image string)) {
	var images []string
	t.Cleanup(func() {
		for _, image := range images {
			said, err := exec.Command("docker", "image", "rm", image).CombinedOutput()
			assert.NoError(t, err, "%s", said)
		}
	})
	return func(progress string) string {
		t.Helper()
		match := builtImage.FindStringSubmatch(progress)
		require.NotNil(t, match, "nothing was built:\n%s", progress)
		images = append(images, match[1])
		return match[1]
	}
}

func docker(t *testing.T, args ...string) string {
	t.Helper()
	var said bytes.Buffer
	cmd := exec.Command("docker", args...)
	cmd.Stderr = &said
	output, err := cmd.Output()
	require.NoError(t, err, said.String())
	return string(output)
}

func save(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// mark returns a word that no cache has seen.
func mark() string { return strings.ToLower(rand.Text()[:12]) }
