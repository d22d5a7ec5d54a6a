//go:build linux

package native

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/procfs"
	"a13n-sandbox/test/internal/users"
)

func TestStopEndsEveryProcessAndUseStartsAgain(t *testing.T) {
	t.Parallel()
	image := imagetest.BusyBox(t)
	users.Each(t, func(t *testing.T, u *users.User) {
		// Too long for a socket's address, and no text that JSON or a mount option could hold.
		u.Env = append(u.Env, "XDG_DATA_HOME="+filepath.Join(u.Home, strings.Repeat("d", 120), "a:b,c \xe9"))
		u.Run("create", "box", "--image", image)
		defer u.Run("delete", "--yes", "box")
		u.Sh("box", "echo kept >/etc/file; setsid sleep 1000 >/dev/null 2>&1 &")
		notes, err := filepath.Glob(u.Home + "/d*/*/a13n-sandbox/sandboxes/*/generation-*/process")
		require.NoError(t, err)
		text, err := os.ReadFile(notes[0])
		require.NoError(t, err)
		var daemon int
		_, err = fmt.Sscanf(string(text), `{"pid":%d`, &daemon)
		require.NoError(t, err)
		processes := procfs.Descendants(daemon)
		require.GreaterOrEqual(t, len(processes), 2)

		u.Run("stop", "box")
		require.False(t, isAlive(daemon))
		for _, process := range processes {
			require.False(t, isAlive(process.PID))
		}
		require.Equal(t, map[string]string{"box": "exited"}, states(t, u))
		require.Equal(t, "kept\n", u.Sh("box", "cat /etc/file"))
		require.Equal(t, map[string]string{"box": "running"}, states(t, u))
	})
}

func TestAKilledSandboxStartsAgainAndItsPIDIsNotTrusted(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Root)
	u.Run("create", "box", "--image", imagetest.BusyBox(t))
	u.Sh("box", "echo kept >file")
	require.NoError(t, unix.Kill(daemonOf(t, u, "box"), unix.SIGKILL))
	require.Equal(t, "kept\n", u.Sh("box", "cat file"))

	// As after a reboot: the socket and the note are there, and another process has the PID and even the start time.
	u.Run("stop", "box")
	other := exec.Command("sleep", "1000")
	require.NoError(t, other.Start())
	defer func() { _, _ = other.Process.Kill(), other.Wait() }()
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", other.Process.Pid))
	require.NoError(t, err)
	note := fmt.Appendf(nil, `{"pid":%d,"started":%q,"boot":"an earlier one"}`, other.Process.Pid, strings.Fields(string(stat))[21])
	require.NoError(t, os.WriteFile(pathIn(t, u, "box", "generation-*/process"), note, 0o600))
	require.Equal(t, map[string]string{"box": "exited"}, states(t, u))
	require.Equal(t, "kept\n", u.Sh("box", "cat file"))
	require.True(t, isAlive(other.Process.Pid))
}

func TestASandboxForOneCommandDiesWithItsMaker(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Range)
	do := u.Command("do", "--yes", "--image", imagetest.BusyBox(t), "--", "sh", "-c", "echo started; sleep 1000")
	stdout, err := do.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, do.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "started\n", line)
	daemon := daemonIn(t, pathIn(t, u, "do", "generation-*/process"))

	require.NoError(t, do.Process.Kill())
	require.Error(t, do.Wait())
	harness.Until(t, "the daemon has ended", func() bool { return !isAlive(daemon) })
	require.Empty(t, states(t, u))
	require.NoDirExists(t, u.Data()+"/sandboxes")
	require.NoDirExists(t, u.Data()+"/changes")
}

func TestARecordThatCannotBeUsedHindersNoOther(t *testing.T) {
	t.Parallel()
	u, image := users.New(t, users.Range), imagetest.BusyBox(t)
	for _, name := range []string{"good", "cut", "later"} {
		u.Run("create", name, "--image", image)
	}
	cutDaemon, later := daemonOf(t, u, "cut"), pathIn(t, u, "later", "record.json")
	require.NoError(t, os.Truncate(pathIn(t, u, "cut", "record.json"), 10))
	original, err := os.ReadFile(later)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(later, regexp.MustCompile(`"format": 1`).ReplaceAll(original, []byte(`"format": 2`)), 0))
	defer func() { require.NoError(t, os.WriteFile(later, original, 0)) }()

	require.Equal(t, map[string]string{"good": "running", "cut": "unusable", "later": "unusable"}, states(t, u))
	u.Sh("good", "true")
	require.Contains(t, u.Fail("exec", "cut", "--", "true"), "damaged")
	require.Contains(t, u.Fail("delete", "--yes", "later"), "a later a13n-sandbox")
	u.Run("delete", "--yes", "cut")
	require.False(t, isAlive(cutDaemon))
	require.Equal(t, map[string]string{"good": "running", "later": "unusable"}, states(t, u))
}

func TestASandboxEndsByItselfWhenItExpires(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Range)
	image := imagetest.BusyBox(t)
	// One that expires while it is being made is refused.
	for ttl := time.Second; u.Command("create", "box", "--image", image, "--ttl", ttl.String()).Run() != nil; ttl *= 2 {
		require.Less(t, ttl, harness.Patience)
	}
	daemon := daemonOf(t, u, "box")
	harness.Until(t, "the daemon has ended", func() bool { return !isAlive(daemon) })
	require.Contains(t, u.Fail("exec", "box", "--", "true"), "expired")
	require.NoDirExists(t, u.Data()+"/sandboxes")
}

func TestACommandThatExpiryCutsShortSaysSo(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Range)
	// On a slow machine it expires while it is being made.
	said, err := u.Command("create", "brief", "--image", imagetest.BusyBox(t), "--ttl", "3s").CombinedOutput()
	if err == nil {
		said = []byte(u.Fail("exec", "brief", "--", "sleep", "1000"))
	}
	require.Contains(t, string(said), "expired")
}
