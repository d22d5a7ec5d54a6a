//go:build linux

package native

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/procfs"
	"a13n-sandbox/test/internal/users"
)

func TestAnOrdinaryAccountWorksInDebianWithNoEngineAndLeavesNothing(t *testing.T) {
	t.Parallel()
	users.New(t, users.Range) // which raises the loopback, or skips
	image := imagetest.Push(t, imagetest.Registry(t)+"/debian:12", imagetest.Image(t, imagetest.Config{}, append(debianWithShapes(t),
		imagetest.Tar(t, imagetest.Directory("etc/sudoers.d", 0o755)))...))
	mirror := serveMirror(t,
		debianPackage{"shapes", "2", []imagetest.Entry{imagetest.File("./usr/share/shapes", "now a file\n", 0o644)}},
		debianPackage{"greeter", "1", []imagetest.Entry{imagetest.File("./usr/bin/greet", "#!/bin/sh\necho hello\n", 0o755).OwnedBy(0, 50)}})

	users.Each(t, func(t *testing.T, u *users.User) {
		u.Install()
		u.Env = append(u.Env, "A13N_ENVD_EGRESS_PRIVATE_RANGES=127.0.0.1")
		u.Run("create", "box", "--image", image, "--allow-host", mirror)
		u.Sh("box", `rm -f /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*proxy*; echo 'deb [trusted=yes] http://`+mirror+` ./' >/etc/apt/sources.list
			apt-get update; apt-get install --yes greeter; apt-get upgrade --yes`)
		const check, expected = "greet; cat /usr/share/shapes; dpkg-query -W shapes; dpkg --audit", "hello\nnow a file\nshapes\t2\n"
		require.Equal(t, expected, u.Sh("box", check))

		// With one UID, what gives a file away succeeds, and what would run as another account does not.
		u.Sh("box", "useradd -m guest; tar -cC / --owner guest etc/passwd | tar -xC /tmp; su -c true")
		if u.Kind == users.Single {
			require.Equal(t, "root root\n", u.Sh("box", "echo $(stat -c %U /tmp/etc/passwd) $(stat -c %G /usr/bin/greet)"))
			require.Contains(t, u.Fail("exec", "box", "--", "su", "guest", "-c", "id"), "Invalid argument")
		} else {
			require.Equal(t, "guest staff guest\n", u.Sh("box", "echo $(stat -c %U /tmp/etc/passwd) $(stat -c %G /usr/bin/greet) $(su guest -c whoami)"))
		}
		require.NotContains(t, strings.Join(namesIn(t, u.Run("export", "box", "-")), "\n"), "a13n")

		u.Run("checkpoint", "box", "good")
		u.Sh("box", "rm -r /usr/share/shapes /var/lib/dpkg /usr/bin/*")
		u.Fail("exec", "box", "--", "greet")
		u.Run("rollback", "--yes", "box", "good")
		require.Equal(t, expected, u.Sh("box", check))

		u.Run("fork", "box", "twin")
		var processes []int
		for _, name := range []string{"box", "twin"} {
			processes = append(processes, daemonOf(t, u, name))
			for _, process := range procfs.Descendants(daemonOf(t, u, name)) {
				processes = append(processes, process.PID)
			}
		}
		u.Run("delete", "--yes", "box")
		require.Equal(t, expected, u.Sh("twin", check))

		u.Run("delete", "--yes", "twin")
		u.Run("image", "prune")
		for _, pid := range processes {
			require.False(t, isAlive(pid))
		}
		for _, left := range below(t, u.Data()) {
			require.Regexp(t, `^images(/[^/]+(/references|/trees|/work)?)?$`, left, "only the store's own empty folders")
		}
	}, users.Range, users.Single)
}

type debianPackage struct {
	name, version string
	files         []imagetest.Entry
}

func (p debianPackage) control() string {
	return fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: Nobody <nobody@example.test>\nDescription: for a test\n", p.name, p.version)
}

// archive returns the .deb, which is an ar archive of three members.
func (p debianPackage) archive(t *testing.T) []byte {
	var directories []imagetest.Entry
	for _, directory := range []string{".", "./usr", "./usr/bin", "./usr/share"} {
		directories = append(directories, imagetest.Directory(directory, 0o755))
	}
	deb := []byte("!<arch>\n")
	add := func(name string, content []byte) {
		deb = fmt.Appendf(deb, "%-16s%-12d%-6d%-6d%-8s%-10d`\n%s", name, 0, 0, 0, "100644", len(content), content)
	}
	add("debian-binary", []byte("2.0\n"))
	add("control.tar", imagetest.Tar(t, imagetest.File("./control", p.control(), 0o644)))
	add("data.tar", imagetest.Tar(t, append(directories, p.files...)...))
	return deb
}

// serveMirror returns the HOST:PORT of a repository.
func serveMirror(t *testing.T, packages ...debianPackage) string {
	server := httptest.NewServer(mirrorOf(t, packages...))
	t.Cleanup(server.Close)
	return fmt.Sprintf("%s:%d", users.MachineName, server.Listener.Addr().(*net.TCPAddr).Port)
}

func mirrorOf(t *testing.T, packages ...debianPackage) http.Handler {
	files, index := fstest.MapFS{}, ""
	for _, p := range packages {
		deb := p.archive(t)
		files[p.name+".deb"] = &fstest.MapFile{Data: deb}
		index += fmt.Sprintf("%sFilename: %s.deb\nSize: %d\nSHA256: %x\n\n", p.control(), p.name, len(deb), sha256.Sum256(deb))
	}
	files["Packages"] = &fstest.MapFile{Data: []byte(index)}
	return http.FileServerFS(files)
}

// debianWithShapes returns the layers of a Debian that has the package shapes 1, in which /usr/share/shapes is a directory.
func debianWithShapes(t *testing.T) [][]byte {
	debian, err := os.ReadFile(strings.TrimPrefix(imagetest.Debian(t), "tar:"))
	require.NoError(t, err)
	const statusPath = "var/lib/dpkg/status"
	reader := tar.NewReader(bytes.NewReader(debian))
	for name := ""; name != statusPath; {
		header, err := reader.Next()
		require.NoError(t, err)
		name = path.Clean(header.Name)
	}
	status, err := io.ReadAll(reader)
	require.NoError(t, err)
	return [][]byte{debian, imagetest.Tar(t,
		imagetest.File(statusPath, string(status)+"\n"+debianPackage{name: "shapes", version: "1"}.control()+"Status: install ok installed\n", 0o644),
		imagetest.File("var/lib/dpkg/info/shapes.list", "/.\n/usr\n/usr/share\n/usr/share/shapes\n/usr/share/shapes/inner\n", 0o644),
		imagetest.File("var/lib/dpkg/info/shapes.md5sums", "", 0o644),
		imagetest.Directory("usr/share/shapes", 0o755), imagetest.File("usr/share/shapes/inner", "in a directory\n", 0o644))}
}
