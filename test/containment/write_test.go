//go:build linux

package containment

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSyncTarCarriesChangesAndLeavesTheRealFiles(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		c.write("old/file", "")
		sync := []string{"--write", "--sync-tar", "s.tar"}
		first := c.run(sh("echo 1 >made; rm -r notes old; exit 3", sync...)...)
		require.Equal(t, 3, first.code, first.stderr)
		if c.ordinary {
			require.Contains(t, first.stderr, "covers only "+c.project+"; system directories stay read-only")
			require.Contains(t, c.output(sh("touch /usr/new 2>&1; true", "--write")...), "Read-only")
		}
		require.Equal(t, "made\ns.tar\n1\n", c.output(sh("ls; cat made; echo 2 >>made", sync...)...))
		require.Equal(t, "made\ns.tar\n1\n2\n", c.output(sh("ls; cat made", "--import-tar", "s.tar")...))
		require.Equal(t, []string{"notes", "old", "s.tar"}, c.list("."))

		var zipped bytes.Buffer
		zipper := gzip.NewWriter(&zipped)
		_, err := zipper.Write([]byte(c.read("s.tar")))
		require.NoError(t, err)
		require.NoError(t, zipper.Close())
		require.Equal(t, "1\n2\n", c.output(sh("cat made", "--import-tar", c.write("../s.tgz", zipped.String()))...))
		require.Equal(t, "granted\n", c.output(sh("cat notes", "--sync-tar", c.write("empty.tar", ""))...))
	})
}

func TestGitMovesADirectoryAndAnArchiveCarriesThat(t *testing.T) {
	asEachAtHome(t, func(t *testing.T, c *caller) {
		c.write("old/inner/file", "text\n")
		c.commit()
		const move, check = "git mv old new", "git status --short; ls; cat new/inner/file"
		const moved = "R  old/inner/file -> new/inner/file\nnew\nnotes\ntext\n"
		c.allPrint(moved, c.inOverlay(move+" && "+check))
		for _, flags := range [][]string{{"--sync-tar", "../own.tar"}, {"--sync-tar", "../payload.tar", "--payload", "."}} {
			require.Equal(t, moved, c.output(sh(move+" && "+check, flags...)...))
			require.Equal(t, moved, c.output(sh(check, flags...)...))
		}
		require.Equal(t, []string{".git", "notes", "old"}, c.list("."))
	})
}

func TestAsRootTheWholeRootIsOverlaid(t *testing.T) {
	t.Parallel()
	c := newCaller(t, false)
	// On the root file system itself: those mounted below it stay read-only.
	system, err := os.MkdirTemp("/", "a13n-test-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(system)) })
	c.write(system+"/old", "")
	flags := []string{"--user", "root", "--sync-tar", "s.tar"}
	c.output(sh("cd "+system+" && touch made && rm old", flags...)...)
	require.Equal(t, "made\n", c.output(sh("ls "+system, flags...)...))
	require.Equal(t, []string{"old"}, c.list(system))
}

func TestNobodyCanWriteInRootsDirectoryAndReadsNoMore(t *testing.T) {
	t.Parallel()
	c := newCaller(t, false)
	require.NoError(t, os.Chown(c.project, 0, 0))
	require.NoError(t, os.WriteFile(c.path("private"), []byte(secret), 0o600))
	c.output(sh("touch new /new && rm notes && ! cat private && ! touch /etc/new", "--write")...)

	require.NoError(t, os.Chmod(c.project, 0o700))
	got := c.run(sh("pwd; cat "+c.path("notes"), "--write")...)
	require.Equal(t, "/tmp/home\n", got.stdout)
	require.Contains(t, got.stderr, "cannot enter")
}

func TestWriteShowsAProjectButNeverAWholeHome(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		c.directory = filepath.Dir(c.write(c.home+"/code/file", "mine"))
		require.Equal(t, "minecode\n", c.output(sh("touch new && cat file && ls -A ..", "--write")...))

		c.directory = filepath.Dir(c.home)
		require.Empty(t, c.output(sh("touch new && ls -A home", "--write")...))

		c.directory = c.home
		if c.ordinary {
			c.fails(sh("true", "--write"), 125, c.home+" is not shown", "--payload")
		} else {
			require.Equal(t, "/tmp/home\n", c.output(sh("pwd; ls -A "+c.home, "--write")...))
		}
	})
}

func TestAnArchiveWritesOnlyInTheOverlay(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		mounted := c.mkdir("../mounted")
		for name, headers := range map[string][]*tar.Header{
			"into a mount":   {{Name: "out/planted"}},
			"through a link": {{Name: c.project[1:] + "/link", Typeflag: tar.TypeSymlink, Linkname: "/out"}, {Name: c.project[1:] + "/link/planted"}},
			"upwards":        {{Name: c.project[1:] + "/../../../../out/planted"}},
		} {
			var archive bytes.Buffer
			writer := tar.NewWriter(&archive)
			for _, header := range headers {
				require.NoError(t, writer.WriteHeader(header))
			}
			require.NoError(t, writer.Close())
			c.fails(sh("true", "--sync-tar", c.write("s.tar", archive.String()), "--mount", "src="+mounted+",dst=/out"), 125, "cannot import")
			require.Empty(t, c.list(mounted), name)
			require.Equal(t, archive.String(), c.read("s.tar"), name)
		}
	})
}

func TestACommandCannotRedirectItsExport(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		key, out := c.home+"/.ssh/id_ed25519", c.mkdir("../out")
		mount := "src=" + out + ",dst=/out"
		c.output(sh("touch made && ln -s "+key+" /out/s.tar", "--mount", mount, "--export-tar", out+"/s.tar")...)
		c.output(sh("test -f made", "--import-tar", out+"/s.tar")...)

		c.output(sh("cd /out && mv in moved && ln -s "+filepath.Dir(key)+" in", "--mount", mount, "--export-tar", c.mkdir(out+"/in")+"/id_ed25519")...)
		require.Equal(t, []string{"id_ed25519"}, c.list(out+"/moved"))

		if !c.ordinary { // whose sandboxes' links are its own
			for _, flag := range []string{"--export-tar=", "--import-tar=", "--mount=dst=/key,src="} {
				c.fails(sh("true", flag+out+"/in/id_ed25519"), 125, "root does not follow")
			}
		}
		require.Equal(t, secret, c.read(key))
	})
}

func TestACommandThatIsRefusedLeavesTheArchive(t *testing.T) {
	t.Parallel()
	c := newCaller(t, true)
	c.write("s.tar", "earlier work")
	c.fails(sh("true", "--export-tar", "s.tar", "-e", "A13N_ENVD_X=1"), 125, "reserved", "s.tar is as it was")
	c.fails(sh("echo \xff", "--export-tar", "s.tar"), 125, "UTF-8")
	c.fails([]string{"do", "--export-tar", "s.tar", "--", "no-such-program"}, 127)
	require.Equal(t, "earlier work", c.read("s.tar"))
}
