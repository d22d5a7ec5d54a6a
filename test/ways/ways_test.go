//go:build linux

package ways

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
)

func TestMain(m *testing.M) { users.Main(m) }

// A visitor is an ordinary account with one sandbox, which has no network.
type visitor struct {
	*users.User
	t *testing.T
	// box is free on a shared engine too.
	box   string
	flags []string
}

func onEachDriver(t *testing.T, test func(*testing.T, *visitor)) {
	t.Parallel()
	for _, driver := range []string{"native", "container"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			v := &visitor{User: users.New(t, users.Single), t: t}
			v.box = "ways-" + strings.ToLower(strings.ReplaceAll(filepath.Base(v.Home), "_", "-"))
			v.flags = append(v.Driver(driver), "--network", "none")
			test(t, v)
		})
	}
}

// create brings busybox, for a server and a client that any image can run.
func (v *visitor) create(flags ...string) string {
	v.t.Helper()
	said, err := v.Command(append(append([]string{"create", v.box}, v.flags...), flags...)...).CombinedOutput()
	require.NoError(v.t, err, "%s", said)
	v.bring("busybox")
	return string(said)
}

// bring copies a program to /workspace/tools, with its libraries but for the C library.
func (v *visitor) bring(program string) {
	v.t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		harness.Lacks(v.t, program)
	}
	needed, _ := exec.Command("ldd", path).Output() // a static program has none
	for _, word := range append(strings.Fields(string(needed)), path) {
		if name := filepath.Base(word); filepath.IsAbs(word) && !strings.HasPrefix(name, "libc.") && !strings.HasPrefix(name, "ld-") {
			content, err := os.ReadFile(word)
			require.NoError(v.t, err)
			v.WriteFile(filepath.Join(program, "tools", name), string(content), 0o755)
		}
	}
	v.Run("cp", filepath.Join(program, "tools"), v.box+":/workspace/")
}

// serve starts a web server on the sandbox's port 3000.
func (v *visitor) serve(page string) {
	v.t.Helper()
	v.Sh(v.box, "cd /workspace; mkdir -p www; printf "+page+" >www/index.html; tools/busybox httpd -p 127.0.0.1:3000 -h www")
}
