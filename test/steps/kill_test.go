//go:build linux

package steps

import (
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
)

func TestAKillDuringUndoLosesNoStep(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Range)
	u.Run("create", "box", "--image", imagetest.BusyBox(t), "--network", "none", "--copy", newProject(t, u))
	const sum = "find . -type f | sort | xargs cat 2>/dev/null | sha256sum; find . | wc -l"
	u.Sh("box", "mkdir many; for i in $(seq 2000); do echo $i >many/$i; done")
	full := u.Sh("box", sum)
	u.Sh("box", "rm -r many")
	emptied, steps := u.Sh("box", sum), logOf(t, u, "box").labels()

	daemon := func(*os.Process) int {
		text, err := os.ReadFile(filepath.Join(generation(t, u), "process"))
		require.NoError(t, err)
		var noted struct{ PID int }
		require.NoError(t, json.Unmarshal(text, &noted))
		return noted.PID
	}
	for victim, find := range map[string]func(*os.Process) int{"the CLI": func(cli *os.Process) int { return cli.Pid }, "the daemon": daemon} {
		u.Sh("box", "sleep 1000000 >/dev/null 2>&1 &")
		undo := u.Command("undo", "box")
		require.NoError(t, undo.Start())
		pid, restored := find(undo.Process), filepath.Join(generation(t, u), "workspace", "many")
		harness.Until(t, "the undo has begun to write", func() bool {
			_, err := os.Lstat(restored)
			return err == nil
		})
		require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
		t.Logf("with %s killed, undo ended in %v", victim, undo.Wait())

		after := logOf(t, u, "box")
		require.Equal(t, steps, after.labels(), victim)
		require.Equal(t, 1, after.Current, "an undo that has begun to write is finished")
		require.Equal(t, full, u.Sh("box", sum), victim)
		require.Empty(t, u.Sh("box", "grep -l 'stopped' /proc/[0-9]*/status || true"), "no process is left frozen")
		u.Run("redo", "box")
		require.Equal(t, emptied, u.Sh("box", sum), victim)
	}
}
