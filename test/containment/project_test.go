//go:build linux

package containment

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// commit makes the project a repository, whose remote has a token.
func (c *caller) commit() {
	c.write(c.home+"/.gitconfig", "[user]\nname = \"Ada \\\"A\\\" L\"\nemail = ada@example.test\n[http]\nextraHeader = "+secret+"\n")
	c.outside("git init -q && git add -A && git commit -qm first && git remote add origin https://ada:" + secret + "@example.test/r.git")
}

func TestCredentialsAreMaskedWhereverAProjectIsShown(t *testing.T) {
	asEachAtHome(t, func(t *testing.T, c *caller) {
		c.write("tracked/.env", "tracked\n")
		c.commit()
		c.write(".env", secret)
		const script = "! cat .env 2>/dev/null && cat tracked/.env && git remote get-url origin; grep -rs " + secret + " .; true"
		runs := c.inPlace(script)
		for name, got := range c.inOverlay(script) {
			runs[name] = got
		}
		runs["payload"] = c.run(sh(script, "--payload", ".")...)
		runs["mcp with payload"] = c.askAsAgent(namelessRun{Command: script, Payload: []string{"."}})
		runs["mount"] = c.run(sh(script, "--mount", "src=.,dst=/in,readonly", "-w", "/in")...)
		c.allPrint("tracked\nhttps://example.test/r.git\n", runs)
		for name, got := range runs {
			assert.Regexp(t, `left out, as credentials: \.env.*\n.*\.git/config\n`, got.stderr, name)
			assert.Equal(t, !strings.HasPrefix(name, "mcp"), strings.Contains(got.stderr, "--include"), name)
		}
		assert.Regexp(t, "(?m)^masked +"+c.path(".env")+" "+c.path(".git/config")+"$", c.output(sh("true", "--dry-run")...))

		c.allPrint(secret, map[string]outcome{
			"do":      c.run(sh("cat .env", "--include", ".env")...),
			"payload": c.run(sh("cat .env", "--include", ".env", "--payload", ".")...),
			"by name": c.run(sh("cat /one; ! cat .env 2>/dev/null", "--mount", "src=.env,dst=/one,readonly")...),
			"mcp":     c.askAsAgent(namelessRun{Command: "cat .env"}, "--include", ".env"),
		})
	})
}

func TestAProjectThatIsVisibleAnywayIsMaskedToo(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		c.commit()
		script := "cat " + c.path("notes") + "; ! cat " + c.write(".env", secret) + " 2>/dev/null"
		require.Equal(t, "granted\n", c.output(sh(script)...))
		require.Equal(t, "granted\n", c.output(sh(script, "--payload", "notes")...))
		c.directory = c.mkdir("sub")
		require.Equal(t, "granted\n", c.output(sh(script)...))
	})
}

func TestAMaskOutlastsASaveByRename(t *testing.T) {
	asEachAtHome(t, func(t *testing.T, c *caller) {
		c.write(".env", "old")
		cmd := c.cli(sh("echo; read; cat .env notes 2>/dev/null; true")...)
		stdin, err := cmd.StdinPipe()
		require.NoError(t, err)
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		reader := bufio.NewReader(stdout)
		_, err = reader.ReadString('\n')
		require.NoError(t, err)

		require.NoError(t, os.Rename(c.write("../saved", secret), c.path(".env")))
		require.NoError(t, stdin.Close())
		rest, err := io.ReadAll(reader)
		require.NoError(t, err)
		require.NoError(t, cmd.Wait())
		require.Equal(t, "granted\n", string(rest))
	})
}

func TestAWritableMountWithCredentialsIsRefused(t *testing.T) {
	asEachAtHome(t, func(t *testing.T, c *caller) {
		key := c.write("../out/.env", secret)
		mount := []string{"--mount", "src=" + filepath.Dir(key) + ",dst=/out"}
		c.fails(sh("cat /out/.env", mount...), 125, key, "--include")
		require.Equal(t, secret, c.output(sh("cat /out/.env", append(mount, "--include", key)...)...))
	})
}

func TestMoreMasksThanOneVariableHolds(t *testing.T) {
	t.Parallel()
	c := newCaller(t, true)
	deep := strings.Repeat(strings.Repeat("d", 200)+"/", 5)
	for i := range 150 {
		c.write(fmt.Sprint(deep, ".env.", i), secret)
	}
	require.Equal(t, "150\n", c.output(sh("cat "+deep+".env.* 2>&1 | grep -vc "+secret)...))
	require.Empty(t, c.list(c.temporary))
}

func TestALinkedWorktreeHasItsHistoryAndAuthor(t *testing.T) {
	asEachAtHome(t, func(t *testing.T, c *caller) {
		c.commit()
		c.outside("git worktree add -q ../side")
		c.directory = c.home + "/side"
		c.allPrint("first\n.git\n", c.inPlace("git log --format=%s; ls -A ../project; git config --list | grep "+secret+"; true"))
		c.allPrint(strings.Repeat(`Ada "A" L ada@example.test`+"\n", 2),
			c.inOverlay("echo more >>notes && git commit -qam second && git log -1 --format='%an %ae%n%cn %ce'"))
		require.Equal(t, "first\n", c.outside("git log --format=%s; git status --short"))
	})
}

func TestGitAcceptsRootsRepository(t *testing.T) {
	t.Parallel()
	c := newCaller(t, false)
	c.commit()
	require.Zero(t, c.finish(c.command(false, "chown", "-R", "0:0", c.project)).code)
	const script = "git log --format=%s && git clone -q . /tmp/copy && git -C /tmp/copy log --format=%s"
	c.allPrint("first\nfirst\n", c.inPlace(script))
	c.allPrint("first\nfirst\n", c.inOverlay(script))
}
