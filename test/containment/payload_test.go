//go:build linux

package containment

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAPayloadIsAReadOnlyCopy(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		c.write("src/deep/one", "1")
		c.write("src/other", "left out")
		c.write("src/two \xff", "2")
		// As root, this one is root's alone.
		private := c.path("private")
		require.NoError(t, os.WriteFile(private, []byte("3"), 0o600))
		require.NoError(t, os.Chtimes(private, time.Unix(1e9, 0), time.Unix(1e9, 0)))
		if c.ordinary {
			require.NoError(t, os.Chown(private, c.account.UID, c.account.GID))
		}
		require.Equal(t, "/workspace\n123\n1000000000\n", c.output(sh(
			`pwd; cat src/deep/one src/two* private; echo; stat -c %Y private; ! test -e notes -o -e src/other && ! touch new && ! touch private`,
			"--payload", "src/deep/", "--payload", "./src/two \xff", "--payload", private)...))
		require.Equal(t, "/workspace/src\n", c.output(sh("pwd; echo >>other; rm -r deep", "--payload", ".", "--write", "-w", "src")...))
		require.Equal(t, "left out1", c.read("src/other")+c.read("src/deep/one"))
		require.Empty(t, c.list(c.temporary))
	})
}

func TestAPayloadKeepsTheLinksThatStayInside(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		c.write("AGENTS.md", "text\n")
		for name, target := range map[string]string{
			"CLAUDE.md": "AGENTS.md", "docs/up": "..", "docs/absolute": c.path("AGENTS.md"), "around": "../project/AGENTS.md", "dangling": "gone", "loop": "loop",
		} {
			c.mkdir("docs")
			require.NoError(t, os.Symlink(target, c.path(name)))
		}
		require.Equal(t, "text\ntext\ntext\ntext\nAGENTS.md\ngone\n../AGENTS.md\n", c.output(sh(
			"cat CLAUDE.md docs/up/CLAUDE.md docs/absolute around; readlink CLAUDE.md dangling docs/absolute", "--payload", ".")...))
		require.Equal(t, "text\n", c.output(sh("cat CLAUDE.md", "--payload", "CLAUDE.md", "--payload", "AGENTS.md")...))
	})
}

func TestPayloadRefusals(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		refused := func(selections string, words ...string) {
			t.Helper()
			c.fails(sh("true", strings.Fields("--payload "+strings.ReplaceAll(selections, " ", " --payload "))...), 125, append(words, "--mount", "readonly")...)
			require.Empty(t, c.list(c.temporary), "no partial copy is left")
		}
		c.write("real/file", "")
		require.NoError(t, os.Symlink("real", c.path("link")))
		require.NoError(t, os.Symlink("../../../home/.ssh", c.mkdir("tree/deep")+"/link"))
		refused("link", `"link"`, "symbolic link")
		refused("link/file", `"link"`, "symbolic link")
		refused("tree", `"tree/deep/link"`, "symbolic link")
		refused(".", `"tree/deep/link"`, "not in the payload")
		// By its text alone, this one would stay inside.
		require.NoError(t, os.Symlink("..", c.mkdir("steps/deep")+"/up"))
		require.NoError(t, os.Symlink("up/../notes", c.path("steps/deep/out")))
		refused("steps", `"steps/deep/out"`, "not in the payload")

		refused("real real/file", `"real/file"`, `overlaps "real"`)
		refused("notes ./notes", "overlaps")
		refused("../home", "outside the current folder")
		c.fails(sh("true", "--payload", "gone"), 125, `"gone" does not exist`)

		require.NoError(t, syscall.Mkfifo(c.path("fifo"), 0o644))
		refused("fifo", "neither a file nor a directory")

		require.NoError(t, os.Truncate(c.write("big/a", ""), 1<<30))
		c.output(sh("true", "--dry-run", "--payload", "big")...)
		c.write("big/b", "1")
		refused("big", `"big/b"`, "more than 1 GiB")

		many := c.mkdir("many")
		for i := range 9999 {
			require.NoError(t, os.Link(c.path("notes"), fmt.Sprintf("%s/%04d", many, i)))
		}
		c.output(sh("true", "--dry-run", "--payload", "many")...)
		refused("many notes", `"notes"`, "more than 10,000 entries")

		if c.ordinary { // root can read anything
			require.NoError(t, os.Chmod(c.write("real/locked", ""), 0))
			refused("real", `"real/locked"`, "permission denied")
			c.write("unsearchable/file", "")
			require.NoError(t, os.Chmod(c.path("unsearchable"), 0o400))
			refused("unsearchable", `"unsearchable/file"`, "permission denied")
		}
	})
}
