//go:build linux

package steps

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
)

// A flow is an agent that destroys the project, and then installs a package.
type flow struct {
	name string
	// covered are the directories that are compared.
	covered string
	// install makes greet print hello.
	install, greet string
}

// fingerprint has the kind, mode, owner, link and content of all that is covered.
func (f flow) fingerprint(u *users.User) []string {
	return strings.Split(u.Sh(f.name, `{ find `+f.covered+` -printf '%p %y %m %U %G %l\n'; find `+f.covered+` -type f -exec sha256sum {} +; } | sort`), "\n")
}

// play returns the step of the install.
func (f flow) play(t *testing.T, u *users.User) step {
	const destroy = "rm -rf src .git"
	start, a := f.fingerprint(u), startAgent(t, u, f.name)
	a.call(destroy)
	a.call("ls")
	destroyed := f.fingerprint(u)
	a.call(f.install)
	installed := f.fingerprint(u)

	steps := logOf(t, u, f.name)
	require.Equal(t, []string{"start the start", "tool Shell: " + destroy, "tool Shell: " + f.install}, steps.labels())
	require.Regexp(t, `\n1  \S+  Shell: rm -rf src \.git\n +- \.git/\n +- src/\n +in all \d+ removed\n2 `, u.Run("log", f.name))

	require.Contains(t, u.Run("undo", f.name), "Undid step 2: Shell: ")
	require.Equal(t, destroyed, f.fingerprint(u))
	u.Run("undo", f.name)
	require.Equal(t, start, f.fingerprint(u))
	require.Equal(t, "one", a.call("cat src/link"), "the agent goes on, and sees it")
	require.Equal(t, 2, strings.Count(u.Run("log", f.name), "[undone]"))

	u.Run("redo", f.name)
	require.Equal(t, destroyed, f.fingerprint(u))
	u.Run("undo", f.name, "--to", "2")
	require.Equal(t, installed, f.fingerprint(u))
	require.Equal(t, "hello", a.call(f.greet))
	return steps.Steps[2]
}

func TestUndoTakesBackNpmOnTheHostImage(t *testing.T) {
	t.Parallel()
	u, node := users.New(t, users.Single), os.Getenv("SANDBOX_TEST_NODE")
	if node == "" {
		harness.Lacks(t, "Node, in SANDBOX_TEST_NODE")
	}
	var tarball bytes.Buffer
	compressed := gzip.NewWriter(&tarball)
	_, err := compressed.Write(imagetest.Tar(t, imagetest.File("package/package.json", `{"name": "greeting", "version": "1.0.0"}`, 0o644),
		imagetest.File("package/index.js", "console.log('hello')", 0o644)))
	require.NoError(t, errors.Join(err, compressed.Close()))
	connect(t, u).Web.Handle("npm.test/", http.FileServerFS(fstest.MapFS{
		"greeting.tgz": {Data: tarball.Bytes()},
		"greeting": {Data: []byte(`{"name": "greeting", "dist-tags": {"latest": "1.0.0"},
			"versions": {"1.0.0": {"name": "greeting", "version": "1.0.0", "dist": {"tarball": "http://npm.test/greeting.tgz"}}}}`)},
	}))
	require.NoError(t, os.MkdirAll(u.Home+"/.config/a13n-sandbox", 0o755))
	u.WriteFile(".config/a13n-sandbox/config.toml", fmt.Sprintf("tools = [%q]\n", node), 0o644)
	u.Run("create", "box", "--image", "host", "--copy", newProject(t, u), "--allow-host", "npm.test")

	installed := flow{
		name: "box", covered: "/workspace $HOME", greet: node + "/bin/node node_modules/greeting",
		install: "PATH=" + node + "/bin:$PATH npm install --no-audit --registry http://npm.test greeting",
	}.play(t, u)
	require.Equal(t, []string{"npm.test"}, installed.Reached)
	require.Equal(t, "/workspace/node_modules/", installed.Sample[0].Path)
}

const greeterControl = "Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: Nobody <nobody@example.test>\nDescription: for a test\n"

// greeter returns a Debian package, which is an ar archive of three members.
func greeter(t *testing.T) []byte {
	deb := []byte("!<arch>\n")
	add := func(name string, content []byte) {
		deb = fmt.Appendf(deb, "%-16s%-12d%-6d%-6d%-8s%-10d`\n%s", name, 0, 0, 0, "100644", len(content), content)
	}
	add("debian-binary", []byte("2.0\n"))
	add("control.tar", imagetest.Tar(t, imagetest.File("./control", greeterControl, 0o644)))
	add("data.tar", imagetest.Tar(t, imagetest.Directory("./opt", 0o755), imagetest.File("./opt/greet", "#!/bin/sh\necho hello\n", 0o755).OwnedBy(0, 50)))
	return deb
}

func TestUndoTakesBackAptOnDebian(t *testing.T) {
	t.Parallel()
	u, deb := users.New(t, users.Range), greeter(t)
	connect(t, u).Web.Handle("apt.test/", http.FileServerFS(fstest.MapFS{
		"greeter.deb": {Data: deb},
		"Packages":    {Data: fmt.Appendf(nil, "%sFilename: greeter.deb\nSize: %d\nSHA256: %x\n", greeterControl, len(deb), sha256.Sum256(deb))},
	}))
	project := newProject(t, u)
	u.WriteFile("project/sources.list", "deb [trusted=yes] http://apt.test ./\n", 0o644)
	u.Run("create", "box", "--image", imagetest.Debian(t), "--copy", project, "--allow-host", "apt.test")

	installed := flow{
		name: "box", covered: "/workspace /etc /opt /root /var", greet: "/opt/greet",
		install: "rm -f /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*proxy*; cp sources.list /etc/apt; apt-get update && apt-get install --yes greeter",
	}.play(t, u)
	require.Equal(t, []string{"apt.test"}, installed.Reached)
}

func TestUndoTakesBackTheWorkspaceOfAContainer(t *testing.T) {
	t.Parallel()
	u, image := users.New(t, users.Root), harness.NeedImage(t)
	engine, err := exec.LookPath("docker")
	require.NoError(t, err)
	u.Env = append(u.Env, "A13N_SANDBOX_ENGINE="+engine, "A13N_SANDBOX_IMAGE="+image, "DOCKER_HOST="+os.Getenv("DOCKER_HOST"))
	name, project := "steps-"+filepath.Base(u.Home), newProject(t, u)
	u.WriteFile("project/greeter.deb", string(greeter(t)), 0o644)
	t.Cleanup(func() { _ = u.Command("delete", "--yes", name).Run() })
	u.Run("create", name, "--copy", project, "--network", "none")

	flow{name: name, covered: "/workspace", install: "dpkg-deb --extract greeter.deb vendor", greet: "vendor/opt/greet"}.play(t, u)
	require.Contains(t, u.Fail("exec", name, "--", "ls", "/.a13n-history/steps"), "Permission denied")
}
