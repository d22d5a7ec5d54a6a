//go:build linux

package users

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// Offer puts programs of this machine on the user's PATH.
func (u *User) Offer(programs ...string) {
	u.t.Helper()
	for _, program := range programs {
		path, err := exec.LookPath(program)
		if err != nil {
			harness.Lacks(u.t, program)
		}
		require.NoError(u.t, os.Symlink(path, filepath.Join(u.programs, program)))
	}
}

// Driver returns the flags with which the user makes a sandbox on that driver. For a container, it lets the user reach the tests' engine.
func (u *User) Driver(driver string) (flags []string) {
	u.t.Helper()
	image := "host"
	if driver == "container" {
		image = harness.NeedImage(u.t)
		host := cmp.Or(os.Getenv("DOCKER_HOST"), "unix:///var/run/docker.sock")
		socket, err := os.Stat(strings.TrimPrefix(host, "unix://"))
		require.NoError(u.t, err)
		u.Offer("docker")
		u.groups, u.Env = []uint32{socket.Sys().(*syscall.Stat_t).Gid}, append(u.Env, "DOCKER_HOST="+host)
	}
	return []string{"--driver", driver, "--image", image}
}
