//go:build linux

package native

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/pen"
	"a13n-sandbox/test/internal/users"
)

// askKernel prints the limits on memory and processes, from where a container has them.
const askKernel = "cd /sys/fs/cgroup; cat memory.max pids.max 2>/dev/null || cat memory/memory.limit_in_bytes pids/pids.max"

// inTerminal runs u's commands in a cgroup that holds another program too. It returns nil for root on v1, who needs none.
func inTerminal(t *testing.T, u *users.User, name string) *pen.Terminal {
	if _, err := os.Stat(pen.MountPoint + "/cgroup.controllers"); err != nil && u.Kind == users.Root {
		return nil
	}
	m := pen.NewTerminal(t, name, harness.Account{UID: u.ID, GID: u.ID})
	attributes := m.Own.Around(t, harness.Config{}).Attributes
	u.Env = append(u.Env, "XDG_RUNTIME_DIR="+m.Runtime)
	u.Adjust = func(cmd *exec.Cmd) {
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, attributes.CgroupFD
	}
	t.Cleanup(func() { // before the cgroups go
		u.DeleteAll()
		u.Adjust = nil
	})
	return m
}

// limitable gives an ordinary account a systemd, and root none.
func limitable(t *testing.T, u *users.User) *pen.Terminal {
	if u.Kind == users.Root {
		return inTerminal(t, u, "shell")
	}
	m := inTerminal(t, u, "terminal.scope")
	m.StartSystemd(t)
	return m
}

// cgroupOf returns a function that lists what exists of the cgroup that the sandbox has now.
func cgroupOf(t *testing.T, u *users.User, sandbox string) (directories func() []string) {
	memberships, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", daemonOf(t, u, sandbox)))
	require.NoError(t, err)
	name := regexp.MustCompile(`a13n-sandbox-[^/\n]+`).FindString(string(memberships))
	directories = func() (found []string) {
		_ = filepath.WalkDir(pen.MountPoint, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == name {
				found = append(found, path)
			}
			return nil
		})
		return found
	}
	require.NotEmpty(t, directories(), string(memberships))
	return directories
}

func TestLimitsHoldAndNoCgroupIsLeft(t *testing.T) {
	t.Parallel()
	image := imagetest.BusyBox(t)
	users.Each(t, func(t *testing.T, u *users.User) {
		terminal := limitable(t, u)
		requireGone := func(directories func() []string) {
			t.Helper()
			if u.Kind == users.Root {
				require.Empty(t, directories())
			}
			harness.Until(t, "systemd has removed the scope", func() bool { return directories() == nil })
		}
		require.Contains(t, u.Run("create", "box", "--image", image, "--network=none", "--memory=256m", "--pids=100", "--cpus=1.5"),
			"resources: memory 256 MiB; processes 100; CPUs 1.5\n")
		daemon, cgroup := daemonOf(t, u, "box"), cgroupOf(t, u, "box")
		if terminal != nil {
			terminal.RequireUntouched(t) // so the sandbox does not end with it
		}

		// Java adds the path in /proc/self/cgroup to the mount point. The sandbox's root can read, and no more.
		require.Equal(t, "268435456\n100\n150000\n", u.Sh("box", `test "$(cut -d: -f3 /proc/self/cgroup | sort -u)" = /; test -s /sys/devices/system/cpu/online
			`+askKernel+`; cut -d' ' -f1 $(find . -name cpu.max -o -name cpu.cfs_quota_us)
			for file in $(find . -name pids.max -o -name cgroup.procs); do if echo 200 >$file; then exit 1; fi; done 2>/dev/null
			if mkdir new || mount -o remount,rw . || unshare -m true; then exit 1; fi 2>/dev/null`))

		// Each dd is smaller than the daemon, and keeps its memory while it waits to write.
		u.Sh("box", "setsid sleep 1000 >/dev/null 2>&1 &")
		u.Sh("box", `mkfifo /tmp/fifo; exec 3<>/tmp/fifo; for i in $(seq 40); do dd if=/dev/zero bs=8M count=1 >&3 2>&3 & all="$all $!"; done
			until grep -qs 'oom_kill [1-9]' /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do sleep 0.05; done
			kill -9 $all || :; wait`)
		hog := u.Command("exec", "box", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=400M", "count=1")
		require.Error(t, hog.Run())
		require.Equal(t, 137, hog.ProcessState.ExitCode())
		u.Sh("box", "pidof sleep")
		require.True(t, isAlive(daemon))
		require.Contains(t, u.Sh("box", `setsid sh -c 'trap "kill 0" EXIT; for i in $(seq 200); do sleep 1000 & done' 2>/tmp/said || :
			read -r said </tmp/said; echo "$said"`), "can't fork")

		u.Run("stop", "box")
		requireGone(cgroup)
		require.Equal(t, "268435456\n100\n", u.Sh("box", askKernel))

		cgroup, daemon = cgroupOf(t, u, "box"), daemonOf(t, u, "box")
		require.NoError(t, unix.Kill(daemon, unix.SIGKILL))
		harness.Until(t, "a list has removed the cgroup", func() bool { return states(t, u)["box"] == "exited" && cgroup() == nil })

		u.Run("fork", "box", "twin")
		require.Equal(t, "268435456\n100\n", u.Sh("twin", askKernel))
		cgroup = cgroupOf(t, u, "twin")
		u.Run("delete", "--yes", "twin")
		requireGone(cgroup)
	})
}

func TestLimitsHaveDefaultsAndAreCheckedAtEachStart(t *testing.T) {
	t.Parallel()
	u, image := users.New(t, users.Root), imagetest.BusyBox(t)
	limitable(t, u)
	require.Regexp(t, `resources: memory [\d.]+ [GM]iB \(default\); processes 8192 \(default\)\n`, u.Run("create", "usual", "--image", image, "--network=none"))
	u.Run("create", "asked", "--image", image, "--network=none", "--memory=none", "--pids=100")
	require.Regexp(t, `^\d{9,13}\n8192\n$`, u.Sh("usual", askKernel))
	listed := func() (pids int) {
		var rows []struct{ PIDs int }
		require.NoError(t, json.Unmarshal([]byte(u.Run("list", "--json")), &rows))
		return rows[1].PIDs
	}
	u.Run("stop", "usual", "asked")

	usual := u.Adjust
	u.Adjust = func(cmd *exec.Cmd) {
		umount, err := exec.LookPath("umount")
		require.NoError(t, err)
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-ec", umount + " -l " + pen.MountPoint + `; exec "$@"`, "sh"}, cmd.Args...)
		cmd.SysProcAttr.Unshareflags = unix.CLONE_NEWNS
	}
	require.Contains(t, u.Fail("exec", "asked", "--", "true"), "its limit on processes cannot be enforced: no cgroup file system")
	said, err := u.Command("exec", "usual", "--", "true").CombinedOutput()
	require.NoError(t, err)
	require.Contains(t, string(said), "starts without its default limit on memory: no cgroup file system")
	require.Equal(t, map[string]string{"asked": "exited", "usual": "running"}, states(t, u))
	require.Zero(t, listed())

	u.Adjust = usual
	u.Run("reset", "--yes", "usual")
	require.Equal(t, 8192, listed())
}

func TestLimitsThatAnAccountCannotHaveAreReportedOrRefused(t *testing.T) {
	t.Parallel()
	u, image := users.New(t, users.Single), imagetest.BusyBox(t)
	require.Contains(t, u.Run("create", "box", "--image", image, "--network=none"), "memory unlimited, since this machine's cgroups cannot enforce the default")
	require.Regexp(t, "cannot limit CPUs on this machine: (on cgroup v1 only root|no systemd answers)", u.Fail("create", "other", "--image", image, "--network=none", "--cpus=1"))
}

func TestLimitsOfATerminalAreNotLeftBehind(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Single)
	terminal := limitable(t, u)
	require.NoError(t, os.WriteFile(terminal.Own.Directories[0]+"/memory.max", []byte("500M"), 0))
	said := u.Fail("create", "box", "--image", imagetest.BusyBox(t), "--network=none", "--memory=1g")
	require.Contains(t, said, "would leave the limits of terminal.scope behind")
}
