//go:build linux

package container

import (
	"context"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/proto/client"
)

// once returns what a script prints in a sandbox that lasts as long.
func once(ctx context.Context, spec sandbox.Spec, script string) (_ string, err error) {
	m := sandbox.NewManager(sandbox.Options{Drivers: []sandbox.Driver{open()}, LockDirectory: os.Getenv("XDG_STATE_HOME"), Directory: os.Getenv("XDG_STATE_HOME") + "/data"})
	spec.Network = sandbox.NetworkNone
	plan, err := m.Plan(ctx, spec, nil)
	if err != nil {
		return "", err
	}
	connection, remove, err := m.Once(ctx, plan, sandbox.Use{Commands: true})
	if err != nil {
		return "", err
	}
	var printed strings.Builder
	_, err = connection.Session.Run(ctx, client.Argv("/bin/sh", "-ec", script), client.Streams{Stdout: &printed, Stderr: &printed})
	return printed.String(), errors.Join(err, remove())
}

func TestImages(t *testing.T) {
	useEngine(t)
	// Its /etc/passwd is a link, as in Nix's images.
	image := imagetest.Image(t, imagetest.Config{User: "linked", Env: []string{"WORD=" + sandbox.RandomWord()}}, imagetest.BusyBoxLayer(t), imagetest.Tar(t,
		imagetest.File("accounts", "linked:x:7:8::/:/bin/sh\n", 0o644), imagetest.Symlink("etc/passwd", "../accounts")))
	registry := imagetest.Registry(t)
	pushed := imagetest.Push(t, registry+"/box:1", image)
	t.Cleanup(func() { _ = exec.Command(testEngine, "rmi", pushed).Run() }) // unless it was never pulled
	write := func(name, content string) string {
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(path, []byte(content), 0o755))
		return path
	}
	t.Setenv("CONTAINERS_REGISTRIES_CONF", write("registries.conf", fmt.Sprintf("[[registry]]\nlocation = %q\ninsecure = true\n", registry)))

	t.Run("GiveTheWorkspaceToTheUserOfOneCommand", func(t *testing.T) {
		for _, spec := range []sandbox.Spec{{Image: pushed}, {Preset: "blank"}} {
			// Without it the preset would be built on a public registry's Debian.
			if spec.Preset != "" && exec.Command(testEngine, "image", "inspect", userconfig.DefaultImage).Run() != nil {
				t.Skip("needs make image-sandbox")
			}
			spec.Once = &sandbox.Once{User: "1234"}
			printed, err := once(t.Context(), spec, "stat -c %u /workspace")
			require.NoError(t, err)
			require.Equal(t, "1234\n", printed)
		}
	})
	t.Run("ArePulledOrLoaded", func(t *testing.T) {
		archive := write("saved.tar", "")
		require.NoError(t, tarball.WriteToFile(archive, name.MustParseReference("box:1"), image))
		for _, reference := range []string{pushed, "docker-archive:" + archive} {
			printed, err := once(t.Context(), sandbox.Spec{Image: reference}, "echo $(id -un) $(id -u):$(id -g)")
			require.NoError(t, err, reference)
			require.Equal(t, "linked 7:8\n", printed, reference)
		}
	})
	t.Run("HaveTheHomeAndLimits", func(t *testing.T) {
		if os.Geteuid() != 0 {
			t.Skip("needs root, to give the home to another account")
		}
		home := filepath.Dir(write("key", "private\n"))
		require.NoError(t, errors.Join(os.Chown(home, 4100, 4200), os.Chmod(home, 0o700)))
		printed, err := once(t.Context(), sandbox.Spec{Image: "docker-daemon:" + pushed, Home: sandbox.HomeReadWrite, HomeDirectory: home, PIDs: 99},
			"touch file /mnt/home/new; stat -c %u:%g /mnt/home/new; cd /sys/fs/cgroup; cat /mnt/home/key pids.max 2>/dev/null || cat pids/pids.max")
		require.NoError(t, err)
		require.Equal(t, "4100:4200\nprivate\n99\n", printed)
	})
	t.Run("ThatCannotBeUsedAreRefused", func(t *testing.T) {
		for reference, cause := range map[string]string{
			sandbox.HostImage:                    "only the native driver",
			"docker-daemon:no-such-image":        `has no image "no-such-image"`,
			registry + "/none":                   "pull",
			"tar:" + write("root", "no tar"):     "no tar file",
			"docker-archive:" + write("all", ""): "not what docker save writes",
		} {
			_, err := once(t.Context(), sandbox.Spec{Driver: Name, Image: reference}, "")
			require.ErrorContains(t, err, cause)
		}
	})
	t.Run("NeedADaemonOfTheEnginesArchitecture", func(t *testing.T) {
		path, err := envd.Find()
		require.NoError(t, err)
		program, err := os.ReadFile(path)
		require.NoError(t, err)
		const machineOffset = 18
		binary.LittleEndian.PutUint16(program[machineOffset:], uint16(elf.EM_RISCV))
		t.Setenv("PATH", filepath.Dir(write("a13n-envd-linux-"+runtime.GOARCH, string(program)))+":"+os.Getenv("PATH"))
		_, err = once(t.Context(), sandbox.Spec{Image: pushed}, "")
		require.ErrorContains(t, err, fmt.Sprintf("is for riscv, and %s runs containers on %s", testEngine, runtime.GOARCH))
	})
}
