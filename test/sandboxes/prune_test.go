//go:build linux

package sandboxes

import (
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

func (i island) aPruneLosesNothingOrSaysWhat(u user) {
	t := u.t
	state := filepath.Join(u.home, ".local/state")
	if engineProgram == "podman" { // root keeps no trace in another account's home
		state = t.TempDir()
		u = u.with("XDG_STATE_HOME=" + state)
	}
	name, stopped := u.name("kept-"), u.create()
	u.run("create", name)
	id := u.listed(name).ID
	u.sh(name, "echo first >file")
	u.run("checkpoint", name)
	u.sh(stopped, "echo saved >file")
	u.run("checkpoint", stopped, "saved")

	// As the first release made them: with no container that holds them.
	commit := []string{"commit", "--message=Old one"}
	if engineProgram == "podman" {
		commit = append(commit, "--format=docker")
	}
	u.engine(append(commit, u.container(name), "a13n-sandbox-checkpoint/"+id+":old-one-2a2567945709")...)
	u.run("list")
	u.sh(name, "echo second >file")
	u.run("checkpoint", name)
	u.engine("image", "prune", "--all", "--force")
	require.Regexp(t, `(?s)\n1 .*\nOld one .*\n2 `, u.run("checkpoint", name, "--list"))

	// This takes the stopped sandbox, and what holds each checkpoint.
	u.engine("stop", u.container(stopped))
	u.engine("system", "prune", "--force")
	for _, args := range [][]string{{"exec", stopped, "--", "true"}, {"create", stopped}} {
		u.refused("system prune", args...)
		u.refused(`Left are its checkpoints "saved"`, args...)
	}
	u.sh(name, "true")
	u.engine("image", "prune", "--all", "--force")
	u.run("rollback", "--yes", stopped, "saved")
	require.Equal(t, "saved\n", u.sh(stopped, "cat file"))
	u.run("rollback", "--yes", name, "1")

	u.engine("stop", u.container(stopped))
	u.engine("system", "prune", "--all", "--force")
	u.refused("system prune` removes each one that has stopped. No checkpoint", "exec", stopped, "--", "true")
	u.refused(`has lost "2": `+"`"+engineProgram+" system prune", "rollback", "--yes", name, "2")
	require.Contains(t, u.try("checkpoint", name, "--list").stderr, `has lost "Old one", "2"`)
	require.Equal(t, "3\n", u.run("checkpoint", name), "a lost number is not used again")

	// The helper needs no image but the sandbox's own.
	_ = u.program(engineProgram, "rmi", harness.ImageName()).Run() // the prune may have taken it
	u.engine("stop", u.container(name))
	public, local := standIns()
	require.Equal(t, public, u.reached(name, append(public, local...)))

	u.run("delete", "--yes", name, stopped)
	require.Empty(t, u.engine("ps", "--all", "--quiet"))
	require.Empty(t, u.checkpointImages(id))
	left, err := os.ReadDir(filepath.Join(state, "a13n-sandbox/sandboxes"))
	require.NoError(t, err)
	require.Empty(t, left)
}
