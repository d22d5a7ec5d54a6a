//go:build linux

package containment

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// prepareUnderHome runs script in the caller's home, where Git has an author, and then moves to directory there.
func (c *caller) prepareUnderHome(script, directory string) {
	c.t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		harness.Lacks(c.t, "git")
	}
	c.write(c.home+"/.gitconfig", "[user]\nname = Ada\nemail = ada@example.test\n[protocol \"file\"]\nallow = always\n")
	c.directory = c.home
	got := c.finish(c.command(c.ordinary, "sh", "-ec", script))
	require.Zero(c.t, got.code, got.stderr)
	c.directory = c.home + "/" + directory
}

func TestAPayloadLeavesCredentialsOut(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		c.prepareUnderHome(`git init -q app; cd app; mkdir api; echo tracked >.env.test; git add .; git commit -qm first
			echo $TOKEN >.env; echo $TOKEN >api/.env.local; ln .env notes; ln -s .env alias; git remote add origin https://me:$TOKEN@git.test/app`, "app")
		got := c.run(sh("cat .env.test; git remote get-url origin; ! cat alias && ! grep -rl "+secret+" .", "--payload", ".")...)
		require.Zero(t, got.code, got.stderr)
		require.Equal(t, "tracked\nhttps://git.test/app\n", got.stdout)
		require.Contains(t, got.stderr, "left out, as credentials: .env, api/.env.local, notes")
		require.Contains(t, got.stderr, "left out the credentials in .git/config")

		find := "grep -rl " + secret + " ."
		require.Equal(t, "./.env\n", c.output(sh(find, "--payload", ".env", "--payload", "api")...))
		require.Equal(t, "./api/.env.local\n", c.output(sh(find, "--payload", ".", "--include", "*.local")...))
	})
}

func TestGitWorksInThePayloadOfAWorktree(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		c.prepareUnderHome(`for name in library main; do git init -q $name; git -C $name commit -q --allow-empty -m $name; done
			cd main; git submodule -q add ../library; git commit -qm second; git worktree add -q ../side; cd ../side; git submodule -q update --init`, "side")
		require.Equal(t, "library\nAda ada@example.test third\nAda ada@example.test second\n", c.output(sh(
			"git -C library log --format=%s && git status -s && git commit -q --allow-empty -m third && git log -2 --format='%an %ae %s'", "--payload", ".", "--write")...))
	})
}
