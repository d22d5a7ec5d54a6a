//go:build linux

package wine

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
)

// standIns builds wsl.exe and wsb.exe, and the service behind the first, in a directory of their own.
func standIns(t *testing.T) string {
	directory := filepath.Join(programs(t), "..", "stand-ins")
	buildingStandIns.Do(func() {
		build := exec.Command("sh", "-ec", `go build -o "$0/" ../standin/wsl; GOOS=windows go build -o "$0/" ../standin/wsl ../standin/wsb`, directory)
		output, err := build.CombinedOutput()
		require.NoError(t, err, "%s", output)
	})
	return directory
}

var buildingStandIns sync.Once

// withDriver gives Windows a WSL, and returns the image that the machine's sandboxes are made from.
func (m *machine) withDriver() (image string) {
	image = imagetest.BusyBox(m.t)
	if !m.isWindows {
		return image
	}
	service := exec.Command(standIns(m.t)+"/wsl", "--serve", harness.Directory(m.t))
	lease, err := service.StdinPipe()
	require.NoError(m.t, err)
	said, err := service.StdoutPipe()
	require.NoError(m.t, err)
	require.NoError(m.t, service.Start())
	m.t.Cleanup(func() { _, _ = lease.Close(), service.Wait() })
	address, err := bufio.NewReader(said).ReadString('\n')
	require.NoError(m.t, err)
	m.env = append(m.env, "WSL_STANDIN="+strings.TrimSpace(address), "WINEPATH="+onZ(standIns(m.t)))
	return "oci:" + onZ(strings.TrimPrefix(image, "oci:"))
}

// create makes the sandbox box, with a copy of the project.
func (m *machine) create() {
	m.run("create", "box", "--image", m.withDriver(), "--copy", ".", "--network", "none")
	m.t.Cleanup(func() { m.run("delete", "--yes", "box") })
}

func (m *machine) inBox(script string) string {
	m.t.Helper()
	return m.run("exec", "box", "--", "sh", "-ec", "cd /workspace; "+script)
}

func TestFromARunToAnApplyAndBack(t *testing.T) {
	m := windows(t)
	m.sh(`mkdir src; printf 'one\r\ntwo\r\n' >src/text; echo 1 >gone; echo KEY=1 >.env; echo '*.log' >.gitignore; touch src/build.log`)
	before := m.files()
	m.run("run", "--name", "box", "--image", m.withDriver(), "--network", "none", "--", "sh", "-ec",
		`test ! -e .env -a ! -e src/build.log; printf 'three\r\n' >>src/text; rm gone; mkdir new; echo 2 >new/file; echo 3 >new/run.log`)
	t.Cleanup(func() { m.run("delete", "--yes", "box") })
	m.inBox("echo mistake >src/text")
	m.run("undo")
	require.Contains(t, m.run("diff", "--", `src\text`), "+three\r\n")
	require.Equal(t, before, m.files())

	m.run("apply")
	require.Equal(t, map[string]string{
		".env": "KEY=1\n", ".gitignore": "*.log\n", "new": "/", "new/file": "2\n", "src": "/", "src/build.log": "", "src/text": "one\r\ntwo\r\nthree\r\n",
	}, m.files())
	m.run("apply", "--revert")
	require.Equal(t, before, m.files())
}

func TestAnApplyRefusesNamesAndFollowsAChangeOfCase(t *testing.T) {
	onEach(t, func(t *testing.T, m *machine) {
		m.sh("mkdir Dir; echo 1 >Dir/file; echo 1 >readme; echo 1 >plain")
		m.create()
		m.sh("echo same >mine")
		for script, words := range map[string]string{
			"echo 2 >README":              "README: this machine takes its name",
			"echo same >MINE":             "MINE: this machine takes its name",
			"mkdir dir; echo 1 >dir/more": "dir/more: this machine takes its name",
			"echo 1 >new; echo 2 >NEW":    "NEW: this machine takes its name",
			"echo 1 >a:b":                 "cannot exist on this machine",
			`echo 1 >'..\up'`:             "cannot exist on this machine",
		} {
			m.inBox("echo 2 >plain; " + script)
			require.Contains(t, m.run("diff", "box", "--stat"), "files changed", script)
			m.refuses(words, "apply", "box")
			m.run("undo", "box")
		}

		m.inBox("mv readme README; echo 2 >>README; mv Dir dir; mkdir .GIT GIT~1; touch .GIT/config GIT~1/config .ENVRC")
		before := m.files()
		m.try("", "apply", "box")
		require.Equal(t, map[string]string{"README": "1\n2\n", "dir": "/", "dir/file": "1\n", "mine": "same\n", "plain": "1\n"}, m.files())
		m.run("apply", "box", "--revert")
		require.Equal(t, before, m.files())
	})
}

func TestLinksAndExecuteBitsAreNoChangesOnWindows(t *testing.T) {
	m := windows(t)
	// As Git for Windows checks a repository out.
	m.sh(`git init --quiet; echo 1 >tool; printf '#!/bin/sh\n' >source; chmod +x tool; ln -s tool link; git add .
		rm link; printf tool >link; chmod -x tool; printf '#!/bin/sh\n' >untracked`)
	m.create()
	const describe = `for name in *; do if [ -L $name ]; then echo $name to $(readlink $name); elif [ -x $name ]; then echo $name runs; fi; done`
	require.Equal(t, "link to tool\ntool runs\nuntracked runs\n", m.inBox(describe))

	m.inBox("echo 2 >>tool; echo 1 >made; chmod +x made; ln -s made other; ln -sf source link")
	m.run("apply", "box")
	require.Equal(t, "source", m.files()["link"])
	m.sh("echo 3 >>tool; echo 3 >>made")
	require.Equal(t, "link to source\nmade runs\nother to made\ntool runs\nuntracked runs\n1\n2\n3\n1\n3\n", m.run("run", "--name", "box", "--", "sh", "-c", describe+"; cat tool made"))
	require.Empty(t, m.run("diff", "box"))
}
