//go:build linux

package interactive

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

// awaitChange returns the first event for path.
func awaitChange(t *testing.T, watcher *client.Watcher, path string) eipv1.Change_Enum {
	t.Helper()
	for {
		event := try(watcher.Next()).ok(t)
		require.NotContains(t, event.GetPath(), "ignored")
		if event.GetPath() == path {
			return event.GetChange()
		}
	}
}

func TestAWatchSeesNewDirectoriesAndSavesByRename(t *testing.T) {
	overEveryCarrier(t, func(t *testing.T) {
		s := open(t, harness.Config{})
		s.Sh(t, "mkdir tree; echo old >tree/saved")
		watcher := try(s.Watch(s.Ctx, &eipv1.WatchOpenParams{Path: s.Path("tree"), Ignore: []string{"ignored*"}})).ok(t)

		s.Sh(t, "mkdir -p tree/a/b tree/ignored; touch tree/ignored/x; echo 1 >tree/a/b/new")
		require.Equal(t, eipv1.Change_CREATED, awaitChange(t, watcher, s.Path("tree/a/b/new")))
		s.Sh(t, "echo 2 >>tree/a/b/new")
		require.Equal(t, eipv1.Change_MODIFIED, awaitChange(t, watcher, s.Path("tree/a/b/new")))
		s.Sh(t, "echo new >tree/.saved.swp; mv tree/.saved.swp tree/saved")
		require.NotEqual(t, eipv1.Change_REMOVED, awaitChange(t, watcher, s.Path("tree/saved")))

		s.Sh(t, "mv tree gone")
		require.Equal(t, eipv1.Change_REMOVED, awaitChange(t, watcher, s.Path("tree")))
		require.ErrorIs(t, try(watcher.Next()).err, io.EOF)
		require.NoError(t, watcher.Close())
		try(s.Watch(s.Ctx, &eipv1.WatchOpenParams{Path: s.Path("tree")})).fails(t, eipv1.ErrorType_NOT_FOUND_OR_DENIED)
	})
}

func TestAWatchThatIsNotReadSaysThatItOverflowed(t *testing.T) {
	t.Parallel()
	s := open(t, harness.Config{})
	// Long paths fill every buffer on the way with few files.
	deep := s.Path(strings.Repeat(strings.Repeat("d", 250)+"/", 14))
	require.NoError(t, os.MkdirAll(deep, 0o755))
	watcher := try(s.Watch(s.Ctx, &eipv1.WatchOpenParams{Path: s.Workspace})).ok(t)
	defer watcher.Close()
	// This is also more than the kernel queues by default, should the worker be the slow one.
	for i := range 20_000 {
		require.NoError(t, os.WriteFile(fmt.Sprint(deep, "/", i), nil, 0o644))
	}
	require.Equal(t, eipv1.Change_OVERFLOW, awaitChange(t, watcher, s.Workspace))

	// The watch goes on, though a change may be lost to another overflow.
	for later := s.Write(t, "later", ""); ; {
		if event := try(watcher.Next()).ok(t); event.GetPath() == later {
			return
		} else if event.GetChange() == eipv1.Change_OVERFLOW {
			s.Write(t, "later", "again")
		}
	}
}

func TestWatchPrintsOneSafeLineForAChange(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]string{
		"--json=false": `created  "%s/two\nlines\x1b[2J\u009bé/"`,
		"--json":       `{"change":"created","directory":true,"path":"%s/two\nlines\u001b[2J\u009bé"}`,
	} {
		c := newCLI(t, "watch", "--local", "--ignore", "*.o", flag).start(t)
		awaitText(t, c.stderr, "watching")
		require.NoError(t, os.WriteFile(c.Dir+"/main.o", nil, 0o644))
		require.NoError(t, os.Mkdir(c.Dir+"/two\nlines\x1b[2J\u009bé", 0o755))
		awaitText(t, c.stdout, "\n")
		require.NoError(t, c.Process.Signal(syscall.SIGINT))
		require.Equal(t, 130, c.exitCode(t))
		require.Equal(t, fmt.Sprintf(want, c.Dir)+"\n", c.stdout.String())
	}
}
