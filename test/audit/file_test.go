//go:build linux

package audit_test

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

func requireUnwritable(t *testing.T, err error) {
	t.Helper()
	require.ErrorContains(t, err, "the audit log cannot be written")
	require.Equal(t, eipv1.ErrorType_PROVIDER_UNAVAILABLE, wire.TypeOf(err))
}

func TestAFullDiskRefusesOperationsBeforeTheyRun(t *testing.T) {
	t.Parallel()
	harness.NeedNamespaces(t)
	// The small disk exists only in the daemon's mount namespace.
	disk := t.TempDir()
	config := logFile(disk + "/audit.log").config()
	config.Launcher = []string{"unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=64k,mode=700 none "$0" && head -c 32768 /dev/zero > "$0/filler" && exec "$@"`, disk}
	daemon := harness.Start(t, config)
	s, other := daemon.Open(t), daemon.Open(t)
	disk = fmt.Sprintf("/proc/%d/root%s", s.Cmd.Process.Pid, disk)
	log := logFile(disk + "/audit.log")

	var err error
	made := -1
	for ; err == nil && made < 1000; made++ {
		err = mkdir(s, fmt.Sprint(made+1))
	}
	requireUnwritable(t, err)
	assert.ErrorContains(t, err, "no space left")
	assert.Len(t, s.Names(t), made)
	assert.Len(t, log.records(t, "file.mkdir"), made, "all that ran is recorded")
	_, err = daemon.OpenSession(s.Ctx, client.SessionOptions{})
	requireUnwritable(t, err)
	require.NoError(t, other.Close(s.Ctx))

	require.NoError(t, os.Remove(disk+"/filler"))
	last := fmt.Sprint(made)
	require.NoError(t, mkdir(s, last), "the refused operation can be sent again")
	assert.Equal(t, []string{
		s.Path(last) + " | allowed | refused: audit log unwritable", s.Path(last) + " | allowed | succeeded",
	}, log.story(t, "file.mkdir")[made:])
	assert.Len(t, log.records(t, "session.close"), 1)
}

func TestAClosedStderrRefusesOperationsBeforeTheyRun(t *testing.T) {
	t.Parallel()
	config := logFile("-").config()
	config.Launcher = []string{"sh", "-c", `exec "$@" 2>&3 3>&-`, "sh"} // the client reads stderr itself
	launch, ctx := harness.Prepare(t, config), harness.Context(t)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	launch.Cmd.ExtraFiles = []*os.File{writer}
	device, err := client.Start(ctx, launch.Cmd, client.Options{})
	require.NoError(t, err)
	defer device.Close()
	require.NoError(t, writer.Close())
	s := (&harness.Daemon{Launch: launch, Device: device}).Open(t)

	require.NoError(t, mkdir(s, "a"))
	for lines := bufio.NewScanner(reader); !strings.Contains(lines.Text(), `"action":"file.mkdir"`); {
		require.True(t, lines.Scan())
	}
	require.NoError(t, reader.Close())
	// Another test's fork may hold the pipe for a moment.
	harness.Until(t, "the pipe has no reader", func() bool {
		_, err := s.FileStat(ctx, &eipv1.FileStatParams{Path: s.Workspace})
		return err != nil
	})
	requireUnwritable(t, mkdir(s, "b"))
	assert.Equal(t, []string{"a"}, s.Names(t))
	assert.NoError(t, s.Close(ctx))
	assert.Error(t, device.Close(), "the exit tells that records were lost")
}

func TestSIGHUPMovesOnToANewFile(t *testing.T) {
	t.Parallel()
	log := newLog(t)
	s, old := harness.Open(t, log.config()), log+".1"
	require.NoError(t, os.Rename(string(log), string(old)))
	require.NoError(t, mkdir(s, "a"))
	require.NoError(t, s.Cmd.Process.Signal(unix.SIGHUP))
	harness.Until(t, "the log is back", func() bool { return unix.Access(string(log), unix.F_OK) == nil })
	require.NoError(t, mkdir(s, "b"))
	assert.Equal(t, []string{s.Path("a") + " | allowed | succeeded"}, old.story(t, "file.mkdir"))
	assert.Equal(t, []string{s.Path("b") + " | allowed | succeeded"}, log.story(t, "file.mkdir"))
}

func TestALinkInTheLogsPlaceStopsOperationsUntilItGoes(t *testing.T) {
	t.Parallel()
	log, elsewhere := newLog(t), filepath.Join(t.TempDir(), "elsewhere")
	s := harness.Open(t, log.config())
	require.NoError(t, os.Symlink(elsewhere, string(log)+".new"))
	require.NoError(t, os.Rename(string(log)+".new", string(log)))
	requireUnwritable(t, mkdir(s, "a"))
	assert.Empty(t, s.Names(t))
	assert.NoFileExists(t, elsewhere)

	require.NoError(t, os.Remove(string(log)))
	require.NoError(t, mkdir(s, "a"))
	assert.Len(t, log.records(t, "file.mkdir"), 2)
}

func TestCommandsCannotReachTheLog(t *testing.T) {
	t.Parallel()
	harness.NeedNamespaces(t)
	assert.Contains(t, failureToStart(t, logFile(harness.Directory(t)+"/audit.log").config()), "could write or replace")

	// Even under the daemon's own account, and inside a grant, a confined Session has only a mask.
	granted := harness.Directory(t)
	log := logFile(granted + "/audit.log")
	config := log.config("A13N_ENVD_DEFAULT_WORKING_DIRECTORY=" + granted)
	config.Ordinary = true
	config.JSON = fmt.Sprintf(`{"sandbox": {"mode": "restricted", "grants": [{"path": %q, "access": "read_write"}]}}`, granted)
	assert.Empty(t, harness.Open(t, config).Sh(t, "cat audit.log; echo forged > audit.log; rm -f audit.log; true"))
	assert.Len(t, log.records(t, "initialize"), 1)
}
