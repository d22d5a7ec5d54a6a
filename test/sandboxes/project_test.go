//go:build linux

package sandboxes

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// ordinaryShell returns a function that runs a script in u's home, with a13n-sandbox on its PATH, as an
// ordinary account that may use Docker. It returns stdout and stderr. Podman's sandboxes here are root's.
func ordinaryShell(u user) func(script string) (string, string) {
	var credential *syscall.Credential
	socket, err := os.Stat(strings.TrimPrefix(cmp.Or(os.Getenv("DOCKER_HOST"), "/var/run/docker.sock"), "unix://"))
	if err == nil && os.Geteuid() == 0 && engineProgram == "docker" {
		account := harness.Unprivileged(u.t)
		credential = &syscall.Credential{Uid: uint32(account.UID), Gid: uint32(account.GID), Groups: []uint32{socket.Sys().(*syscall.Stat_t).Gid}}
	}
	u = u.with("PATH=" + filepath.Dir(harness.Binary(u.t, "a13n-sandbox")) + ":" + os.Getenv("PATH"))
	return func(script string) (string, string) {
		u.t.Helper()
		var stderr strings.Builder
		cmd := exec.Command("sh", "-ec", script)
		cmd.Env, cmd.Dir, cmd.Stderr, cmd.SysProcAttr = append(os.Environ(), u.env...), u.home, &stderr, &syscall.SysProcAttr{Credential: credential}
		stdout, err := cmd.Output()
		require.NoError(u.t, err, "%s\n%s", script, stderr.String())
		return string(stdout), stderr.String()
	}
}

func TestEveryCopyOfAProjectHasItsGitAndNoCredentials(t *testing.T) {
	u := newUser(t)
	name := u.name("project-")
	shell := ordinaryShell(u.with("BOX=" + name))
	shell(`git config --global user.name Ada; git config --global user.email ada@example.test
		git init -q main; cd main; echo tracked >.env.test; git add .; git commit -qm first; git remote add origin https://me:hunter2@git.test/app
		git worktree add -q ../side; echo hunter2 | tee .env ../side/.env ../side/prod.tfvars`)
	leaked := func(directory string) string {
		stdout, _ := shell(`a13n-sandbox exec --sandbox=$BOX -- sh -c 'cd ` + directory + ` && grep -rl hunter2 . | sort'`)
		return stdout
	}

	_, said := shell("cd side; a13n-sandbox create $BOX --network=none --copy .")
	require.Contains(t, said, "left out, as credentials: .env, prod.tfvars")
	require.Contains(t, said, "left out the credentials in ../main/.git/config")
	require.Empty(t, leaked("."))
	log, _ := shell(`a13n-sandbox exec --sandbox=$BOX -- sh -ec 'cat .env.test; git status -s; git commit -q --allow-empty -m second; git log --format="%an %ae %s"'`)
	require.Equal(t, "tracked\nAda ada@example.test second\nAda ada@example.test first\n", log)

	_, said = shell("a13n-sandbox reset $BOX --yes --copy side --include '*.tfvars'")
	require.Contains(t, said, "side/.env")
	require.Equal(t, "./prod.tfvars\n", leaked("."))

	_, said = shell("a13n-sandbox cp main $BOX:/tmp/plain; a13n-sandbox cp --include .env main $BOX:/tmp/included; a13n-sandbox cp side/.env $BOX:/tmp/plain/named")
	require.Contains(t, said, "left out, as credentials: main/.env")
	require.Equal(t, "./included/.env\n./plain/named\n", leaked("/tmp"))

	u.refused("--copy", "create", u.name("project-"), "--include=.env")
	u.refused(`--include "["`, "create", u.name("project-"), "--copy=.", "--include=[")
}
