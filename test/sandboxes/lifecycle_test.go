//go:build linux

package sandboxes

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Package drivertest has the life cycle on images. A preset has its daemon and its roots in other volumes.
func TestAPresetsLifeFromCreateToDeleteLeavesNothing(t *testing.T) {
	u := newUser(t)
	name, twin := u.name(`-it's "my" $(box) `), u.name("twin, é ")
	var volumes []string
	note := func(name string) { volumes = append(volumes, u.inspect(name, "{{range .Mounts}}{{.Name}}{{end}}")) }

	u.write("-a repo/.git/HEAD", "ref")
	created := u.run("create", "--network=none", "--copy=-a repo", "--", name)
	require.Contains(t, created, "home: not mounted\n  network: none\n  added capabilities: none\n")
	note(name)
	id := u.listed(name).ID

	u.write("it's; here", "one")
	u.run("cp", "--", "./it's; here", name+":")
	require.Equal(t, "sandbox ref one", u.sh(name, `echo -n "$(id -un) $(cat .git/HEAD) $(cat it*)"; sudo touch /etc/mine`))
	const tag = `-v1 "good"`
	require.Equal(t, tag+"\n", u.run("checkpoint", "--", name, tag))

	u.sh(name, "sudo rm -rf /workspace /etc /usr/bin /usr/local/bin || true")
	require.NotZero(t, u.try("exec", "--sandbox="+name, "--", "ls").code)
	u.run("rollback", "--yes", "--", name, tag)
	note(name)
	require.Equal(t, "one", u.sh(name, "test -e /etc/mine; cat it*"))

	u.run("fork", "--", name, twin)
	note(twin)
	twinID := u.listed(twin).ID
	require.NotEqual(t, id, twinID)
	require.Contains(t, u.inspect(twin, "{{.Config.Env}}"), "A13N_ENVD_DEVICE_ID="+twinID)
	u.sh(twin, "echo -n two >it\\'s\\;\\ here")
	require.Equal(t, "one", u.sh(name, "cat it*"))

	u.run("reset", "--yes", "--", name)
	note(name)
	require.Empty(t, u.sh(name, "test ! -e /etc/mine; ls -A"))
	require.Equal(t, "root\n", u.run("exec", "--sandbox="+name, "--user=root", "--", "id", "-un"))

	u.run("delete", "--yes", "--", name)
	u.run("cp", twin+":it's; here", "back")
	require.Equal(t, "two", u.read("back"), "the fork outlives what it came from")
	u.run("delete", "--yes", twin)

	for _, name := range []string{name, twin} {
		require.Nil(t, u.listed(name))
		require.Empty(t, u.containers(name))
	}
	for _, id := range []string{id, twinID} {
		require.Empty(t, u.checkpointImages(id))
	}
	left := strings.Fields(u.engine("volume", "ls", "--quiet"))
	for _, volume := range volumes {
		require.NotEmpty(t, volume)
		require.NotContains(t, left, volume)
	}
}

func TestExportIsATarOfTheFileSystem(t *testing.T) {
	u := newUser(t)
	name := u.create()
	u.sh(name, "echo kept >file")
	u.write("-out.tar", "an earlier export")
	failing := u.throughEngine(`if [ "$1" = export ]; then echo half; echo no space >&2; exit 1; fi`)
	failing.refused("no space", "export", "--", name, "-out.tar")
	require.Equal(t, "an earlier export", u.read("-out.tar"))

	u.run("export", "--", name, "-out.tar")
	file, err := os.Open(filepath.Join(u.dir, "-out.tar"))
	require.NoError(t, err)
	defer file.Close()
	var kept []byte
	for archive := tar.NewReader(file); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		require.NotRegexp(t, "^var/lib/a13n-envd/.", header.Name, "the daemon's state is not the sandbox's")
		if header.Name == "workspace/file" {
			kept, err = io.ReadAll(archive)
			require.NoError(t, err)
		}
	}
	require.Equal(t, "kept\n", string(kept))
	entries, err := os.ReadDir(u.dir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
}

// The labels and the image's name are spelled out: they are what the first release stored.
func TestTheFirstFormatOfLabelsAndCheckpointsOpens(t *testing.T) {
	u := newUser(t)
	name := u.name("old-")
	u.throughEngine(`for word; do shift; case $word in
		--label=a13n-sandbox.format=*) word=--label=a13n-sandbox.format=1 ;;
		--label=a13n-sandbox.spec=*) word='--label=a13n-sandbox.spec={"preset":"blank","home_mount":"none","network":"none"}' ;;
	esac; set -- "$@" "$word"; done`).run("create", name, "--network=none")
	id := u.listed(name).ID
	require.Equal(t, `1 {"preset":"blank","home_mount":"none","network":"none"}`,
		u.inspect(name, `{{index .Config.Labels "a13n-sandbox.format"}} {{index .Config.Labels "a13n-sandbox.spec"}}`))
	u.sh(name, "echo then >file")
	checkpoint := "a13n-sandbox-checkpoint/" + id + ":old-one-2a2567945709"
	commit := []string{"commit", "--message=Old one"}
	if engineProgram == "podman" {
		commit = append(commit, "--format=docker")
	}
	u.engine(append(commit, u.container(name), checkpoint)...)
	u.sh(name, "rm file")

	byHand := u.engine("create", "--network=none", checkpoint)
	require.NotNil(t, u.listed(name), "a container that has the labels from its image is no second sandbox")
	u.engine("rm", "--volumes", byHand)

	u.run("rollback", "--yes", name, "Old one")
	require.Equal(t, "then\n", u.sh(name, "cat file"))
}
