//go:build linux

package native

import (
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
)

// furnishHome writes the user's files, with their directories. One that starts with #! is a program.
func furnishHome(t *testing.T, u *users.User, files map[string]string) {
	t.Helper()
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Join(u.Home, filepath.Dir(name)), 0o755))
		for directory := filepath.Dir(name); directory != "."; directory = filepath.Dir(directory) {
			require.NoError(t, os.Chown(filepath.Join(u.Home, directory), u.ID, u.ID))
		}
		u.WriteFile(name, text, map[bool]fs.FileMode{true: 0o755, false: 0o644}[strings.HasPrefix(text, "#!")])
	}
}

// listenIn makes a socket and a FIFO in directory, which anyone could use.
func listenIn(t *testing.T, directory string) {
	t.Helper()
	listener, err := net.Listen("unix", directory+"/socket")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, listener.Close()) })
	require.NoError(t, unix.Mkfifo(directory+"/fifo", 0))
	reader, err := os.OpenFile(directory+"/fifo", os.O_RDONLY|unix.O_NONBLOCK, 0)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, reader.Close()) })
	require.NoError(t, os.Chmod(directory+"/socket", 0o777))
	require.NoError(t, os.Chmod(directory+"/fifo", 0o666))
}

// usable prints which of the two in each argument have someone at the other end.
const usable = `
import os, socket, sys
for directory in sys.argv[1:]:
    if socket.socket(socket.AF_UNIX).connect_ex(directory + "/socket") == 0:
        print("socket")
    try:
        os.open(directory + "/fifo", os.O_WRONLY | os.O_NONBLOCK)
        print("fifo")
    except OSError:
        pass`

func needPrograms(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := os.Stat("/usr/bin/" + name); err != nil {
			harness.Lacks(t, "/usr/bin/"+name)
		}
	}
}

// It is not parallel, since every sandbox of the image host would take up its mounts in /etc and /opt.
func TestAHostShowsProgramsAndToolsAndNothingPrivate(t *testing.T) {
	users.New(t, users.Root) // or skip
	needPrograms(t, "python3", "ssh")
	const settings = "/etc/ssh/ssh_config.d"
	require.NoError(t, unix.Mount("tmpfs", settings, "tmpfs", 0, "mode=755"))
	t.Cleanup(func() { require.NoError(t, unix.Unmount(settings, unix.MNT_DETACH)) })
	require.NoError(t, os.WriteFile(settings+"/port.conf", []byte("Port 2022\n"), 0o644))
	require.NoError(t, os.WriteFile(settings+"/large", make([]byte, 2<<20), 0o644))
	listenIn(t, settings)
	// An overlay, since the tests' own programs may be in /opt.
	layers := harness.Directory(t)
	for _, directory := range []string{"project/.venv/bin", "conda/bin", "named"} {
		require.NoError(t, os.MkdirAll(filepath.Join(layers, directory), 0o755))
		require.NoError(t, os.Chown(filepath.Join(layers, strings.Split(directory, "/")[0]), 1, 1))
	}
	require.NoError(t, os.WriteFile(layers+"/named/file", nil, 0o644))
	require.NoError(t, os.Mkdir(layers+"/team", 0o750))
	require.NoError(t, os.Chown(layers+"/team", 0, users.New(t, users.Single).ID))
	require.NoError(t, os.WriteFile(layers+"/team/.env", []byte("token"), 0o644))
	require.NoError(t, unix.Mount("overlay", "/opt", "overlay", 0, "lowerdir="+layers+":/opt"))
	t.Cleanup(func() { require.NoError(t, unix.Unmount("/opt", unix.MNT_DETACH)) })

	users.Each(t, func(t *testing.T, u *users.User) {
		const npmrc = ".nvm/versions/node/v1/etc/npmrc"
		furnishHome(t, u, map[string]string{
			".cargo/bin/greet": "#!/bin/sh\necho hello\n", ".cargo/credentials.toml": "token", ".nvm/versions/node/v1/bin/old": "#!/bin/sh\n", npmrc: "token",
			".pyenv/shims/python": "#!/bin/sh\necho shim\n", ".ssh/key": "token", ".config/a13n-sandbox/config.toml": `tools = ["~/.local/share", "/opt/named"]`, ".local/share/mine": "mine\n",
		})
		tools, ofGroup := u.Home+"/.cargo/bin", settings+"/"+string(u.Kind)
		listenIn(t, tools)
		require.NoError(t, os.WriteFile(ofGroup, []byte("token"), 0o640))
		require.NoError(t, os.Chown(ofGroup, 0, u.ID))
		outside, err := exec.Command("/usr/bin/python3", "-c", usable, settings, tools).Output()
		require.NoError(t, err)
		require.Equal(t, "socket\nfifo\nsocket\nfifo\n", string(outside))

		usual := u.Env
		u.Env = append(slices.Clone(usual), "PATH="+tools+":"+u.Home+"/.ssh:/opt/project/.venv/bin:/opt/conda/bin:/usr/bin")
		require.Contains(t, u.Run("create", "box", "--image", "host", "--network", "none"), tools)
		u.Env = usual
		u.Run("stop", "box") // and the next start has another PATH

		require.Equal(t, "sandbox 1000 /home/sandbox\n/home/sandbox\n", u.Sh("box", `echo $(id -un) $(id -u) $HOME; getent passwd 1000 | cut -d: -f6`))
		require.Equal(t, "hello\nhello\nmine\n1\nport 2022\n", u.Sh("box", `greet; bash -lc greet; cat `+u.Home+`/.local/share/mine
			printf é | wc -m; ssh -G ok.test | grep '^port'; getent hosts $(uname -n) >&2`))
		require.Empty(t, u.Run("exec", "box", "--", "/usr/bin/python3", "-c", usable, settings, tools))
		require.Empty(t, u.Sh("box", "ls -A "+u.Data()))
		require.Equal(t, "/opt/conda/bin\n/opt/named/file\n", u.Sh("box", "find /opt/conda /opt/named /opt/project /opt/team -mindepth 1"))
		require.Equal(t, "shim\n", u.Sh("box", "cd $PYENV_ROOT/shims; ./python; rm python"))
		require.FileExists(t, u.Home+"/.pyenv/shims/python")
		require.Equal(t, "2097152\n", u.Sh("box", "wc -c <"+settings+"/large"))
		later := ofGroup + "-later"
		require.NoError(t, os.WriteFile(later, []byte("token"), 0o600))
		require.NoError(t, os.Chown(later, u.ID, u.ID))
		for _, private := range []string{ofGroup, later, "/etc/shadow", u.Home + "/.cargo/credentials.toml", u.Home + "/.ssh/key", u.Home + "/" + npmrc} {
			require.FileExists(t, private)
			require.Contains(t, u.Fail("exec", "box", "--", "cat", private), "cat: "+private)
		}
		for _, path := range []string{"/new", "/usr/new", "/etc/new", tools + "/new"} {
			require.Contains(t, u.Fail("exec", "box", "--", "touch", path), "Read-only")
		}
		for _, refused := range [][]string{{"exec", "box", "--", "sudo", "true"}, {"exec", "box", "--user", "root", "--", "true"}, {"export", "box", "-"}} {
			require.Contains(t, u.Fail(refused...), "--preset")
		}

		// What the user hides from every Session stays hidden.
		u.Env = append(slices.Clone(usual), `A13N_ENVD_CONFIG_JSON={"confinement":{"hidden":["`+u.Home+`/.cargo","`+settings+`"]}}`)
		require.Empty(t, u.Run("do", "--image", "host", "--", "/bin/sh", "-c", "ls -A "+settings+"; ls -A "+tools+"; true"))
		u.Env = usual

		// A tool that has become a link shows nothing else.
		u.Run("stop", "box")
		require.NoError(t, os.RemoveAll(u.Home+"/.nvm/versions"))
		require.NoError(t, os.Symlink("../.ssh", u.Home+"/.nvm/versions"))
		require.Contains(t, u.Fail("exec", "box", "--", "cat", u.Home+"/.nvm/versions/key"), "No such file")
	})
}

func TestAHostKeepsItsFilesThroughEveryChange(t *testing.T) {
	t.Parallel()
	users.Each(t, func(t *testing.T, u *users.User) {
		needPrograms(t, "curl")
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write([]byte("reached\n")) }))
		defer server.Close()
		host := users.MachineName + ":" + strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port)
		u.Env = append(u.Env, "A13N_ENVD_EGRESS_PRIVATE_RANGES=127.0.0.1", "KEY=the-real-value")
		u.WriteFile("private", "mine\n", 0o600)
		u.Run("create", "box", "--yes", "--image", "host", "--home-mount", "rw", "--allow-host", host, "--secret", "KEY:api.test")
		require.Equal(t, "reached\nmine\n", u.Sh("box", "curl -fsS http://"+host+"; cp /mnt/home/private /mnt/home/copy; cat /mnt/home/copy; test $KEY != the-real-value"))
		require.FileExists(t, u.Home+"/copy")

		const write, read = "for d in ~ /tmp /var/tmp /workspace; do echo $1 >$d/word; done", "cat ~/word /tmp/word /var/tmp/word /workspace/word"
		u.Sh("box", "set one; "+write)
		u.Run("checkpoint", "box", "one")
		u.Sh("box", "set two; "+write+"; chmod 644 /workspace") // in which no Session could start
		u.Run("fork", "--yes", "box", "twin")
		u.Run("rollback", "--yes", "box", "one")
		require.Equal(t, strings.Repeat("one\n", 4), u.Sh("box", read))
		require.Equal(t, strings.Repeat("two\n", 4), u.Sh("twin", read))
		u.Run("reset", "--yes", "box")
		require.Empty(t, u.Sh("box", "find ~ /tmp /var/tmp /workspace -name word"))

		u.Run("delete", "--yes", "box", "twin")
		require.Empty(t, below(t, u.Data()))
	})
}

func TestInAHostPackagesInstallIntoItsOwnHome(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Range)
	needPrograms(t, "npm", "pip", "git")
	version, err := exec.Command("/usr/bin/python3", "-c", "import sys; print('python%d.%d' % sys.version_info[:2], end='')").Output()
	require.NoError(t, err)
	furnishHome(t, u, map[string]string{
		".local/lib/" + string(version) + "/site-packages/outside.py": "print('outside')", ".gitconfig": "[user]\nname = Ada\nemail = ada@example.test\n",
		"project/package.json": `{"name": "answer", "version": "1.0.0", "bin": "answer.js"}`, "project/answer.js": "#!/usr/bin/env node\nconsole.log(42)",
		"project/inside.py": "print('inside')", "project/inside-1.dist-info/RECORD": "",
		"project/inside-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: inside\nVersion: 1\n",
		"project/inside-1.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
	})
	initialize := u.Command("init", "--quiet", "project")
	initialize.Path, initialize.Args[0] = "/usr/bin/git", "git"
	require.NoError(t, initialize.Run())
	u.Env = append(u.Env, "PATH=/usr/bin")
	u.Run("create", "box", "--image", "host", "--network", "none", "--copy", "project")
	require.Equal(t, "Ada\n42\ninside\noutside\n", u.Sh("box", `git commit --quiet --allow-empty -m first; git log --format=%an
		python3 -m zipfile -c inside-1-py3-none-any.whl inside.py inside-1.dist-info; pip install --no-index *.whl >&2
		npm install --global --offline . >&2
		cd /; answer; python3 -c 'import inside, outside'`))
}

// The first command's trial is made in the home, over which a namespace's root has no right unless it has the group.
func TestAFirstCommandWorksInAHomeOfAnotherGroup(t *testing.T) {
	image := busyBox(t, imagetest.Config{})
	for _, mode := range []fs.FileMode{0o700, 0o755, fs.ModeSetgid | 0o750} {
		t.Run(mode.String(), func(t *testing.T) {
			users.Each(t, func(t *testing.T, u *users.User) {
				require.NoError(t, os.Chown(u.Home, u.ID, 0))
				require.NoError(t, os.Chmod(u.Home, mode))
				require.Equal(t, "well\n", u.Run("do", "--image", image, "--", "/bin/echo", "well"))
				left, _ := filepath.Glob(filepath.Join(u.Home, "*trial*"))
				require.Empty(t, left)
			}, users.Range, users.Single)
		})
	}
}
