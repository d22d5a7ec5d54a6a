//go:build linux

package containment

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAProjectInTheHomeIsShownReadOnlyAndNothingBesideIt(t *testing.T) {
	asEachAtHome(t, func(t *testing.T, c *caller) {
		c.write("test_one.py", "import unittest\nclass One(unittest.TestCase):\n  def test(self): self.fail()\n")
		c.write("sub/file", "")
		c.write("../other/notes", secret)
		c.fails([]string{"do", "--", "python3", "-m", "unittest"}, 1, "FAILED (failures=1)")
		require.Equal(t, outcome{0, c.project + "\ngranted\nproject\n", ""}, c.run(sh("pwd; cat notes; ls -A ..; ! touch new 2>/dev/null")...))
		require.Equal(t, "granted\n", c.output(sh("cat ../notes", "-w", "sub")...))
		require.Equal(t, "granted\n", c.output(sh("touch new && cat ../notes", "-w", "sub", "--write")...))
		require.Equal(t, outcome{0, "/workspace\n", ""}, c.run(sh("pwd; ls -A "+c.home, "--payload", "sub")...))
	})
}

func TestDoSaysWhereItRunsIfTheDirectoryIsNotShown(t *testing.T) {
	asEachAtHome(t, func(t *testing.T, c *caller) {
		for _, c.directory = range []string{c.home, filepath.Dir(c.home), c.home + "/.ssh", c.mkdir(c.home + "/.ssh/deep"), "/", "/tmp"} {
			got := c.run(sh("printf %s $PWD; ls -A " + c.home)...)
			require.Zero(t, got.code, got.stderr)
			assert.Contains(t, got.stderr, "running in "+got.stdout+",", c.directory)
		}
		c.directory = c.home + "/.ssh"
		got := c.run(sh("cat "+c.directory+"/*", "--write")...)
		assert.NotZero(t, got.code)
		assert.Contains(t, got.stderr, "dot-folders")
	})
}

func TestOtherDrivesAreHiddenButForTheProjectAndMounts(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		for _, parent := range append(storage, c.temporary) {
			base := c.mkdir(filepath.Join(parent, filepath.Base(filepath.Dir(c.home))))
			other := c.write(base+"/other", "other\n")
			c.directory = c.project
			require.Empty(t, c.output(sh("ls -A "+parent+" 2>/dev/null; true")...))
			require.Equal(t, "other\n", c.output(sh("cat "+other, "--mount", "ro,src="+base+",dst="+base)...))

			c.directory = filepath.Dir(c.write(base+"/project/notes", "granted\n"))
			require.Equal(t, outcome{0, "granted\nproject\n", ""}, c.run(sh("cat notes; ls -A ..")...))
		}
	})
}

func TestRootsProjectIsShownThroughAClosedParent(t *testing.T) {
	t.Parallel()
	c := newCaller(t, false)
	c.directory = filepath.Dir(c.write("closed/inner/notes", "granted\n"))
	c.write("closed/other", secret)
	require.NoError(t, os.Chown(c.path("closed"), 0, 0))
	require.NoError(t, os.Chmod(c.path("closed"), 0o700))
	require.Equal(t, outcome{0, "granted\ninner\n", ""}, c.run(sh("cat notes; ls -A ..")...))

	c.directory = c.path("closed")
	c.fails(sh("true"), 0, "running in /tmp/home", "cannot enter "+c.directory, "--user")
}

func TestTheUsersSocketsAnswerOnlyThroughAWritableMount(t *testing.T) {
	asEachAtHome(t, func(t *testing.T, c *caller) {
		inProject, elsewhere := c.path("socket"), c.mkdir(filepath.Dir(c.home)+"/service")+"/socket"
		connect := func(path string) string {
			return `python3 -c 'import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); print(s.recv(99).decode())' ` + path + " 2>/dev/null; "
		}
		for _, path := range []string{inProject, elsewhere} {
			serve(t, "unix", path, secret)
			require.NoError(t, os.Chmod(path, 0o777))
			require.Equal(t, secret+"\n", c.outside(connect(path)))
		}
		c.allPrint("tried\n", c.inPlace(connect(inProject)+connect(elsewhere)+"echo tried"))
		mount := "src=" + filepath.Dir(elsewhere) + ",dst=/service"
		require.Empty(t, c.output(sh(connect("/service/socket")+"true", "--mount", mount+",readonly")...))
		require.Equal(t, secret+"\n", c.output(sh(connect("/service/socket"), "--mount", mount)...))
	})
}
