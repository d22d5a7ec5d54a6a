//go:build linux

package faults

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/pen"
	"a13n-sandbox/test/internal/procfs"
)

const noDescriptors = "too many open files"

var shortages = []eipv1.ErrorType_Enum{eipv1.ErrorType_BUSY, eipv1.ErrorType_PROVIDER_UNAVAILABLE, eipv1.ErrorType_COMMAND_START_FAILED}

// starve leaves a process room for so many more descriptors, until feed is called.
func starve(t *testing.T, pid, room int) (feed func()) {
	t.Helper()
	var was unix.Rlimit
	require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &was))
	// The limit is on a descriptor's number, and there may be gaps.
	limit := 0
	for open := procfs.Descriptors(pid); room > 0; limit++ {
		if open[strconv.Itoa(limit)] == "" {
			room--
		}
	}
	require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(max(limit, 1)), Max: was.Max}, nil))
	return func() { require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &was, nil)) }
}

// starvable is a daemon whose workers keep the test's own account, whose limits the test may set.
func starvable() harness.Config {
	return harness.Config{Carrier: harness.Stdio, Extensions: true, Env: []string{
		fmt.Sprint("A13N_ENVD_EXECUTION_UID=", os.Geteuid()), fmt.Sprint("A13N_ENVD_EXECUTION_GID=", os.Getegid()),
	}}
}

func workerOf(t *testing.T, s *harness.Session) int {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(s.Sh(t, "echo $PPID")))
	require.NoError(t, err)
	return pid
}

// uses are calls that take descriptors, other than writes. Each checks its result.
func uses(t *testing.T, s *harness.Session, d desk) map[string]func() error {
	run := func(request *eipv1.CommandRequest, stdin io.Reader, want string) error {
		var printed strings.Builder
		_, err := s.Run(s.Ctx, request, client.Streams{Stdin: stdin, Stdout: &printed})
		assert.True(t, err != nil || strings.Contains(printed.String(), want), "printed %q", &printed)
		return err
	}
	return map[string]func() error{
		"command": func() error { return run(client.Argv("cat"), strings.NewReader("fed"), "fed") },
		"terminal": func() error {
			request := client.Argv("tty")
			request.Terminal = &eipv1.Terminal{Rows: 24, Columns: 80}
			return run(request, nil, "/dev/pts/")
		},
		"download": func() error {
			var got strings.Builder
			_, err := s.Download(s.Ctx, &got, &eipv1.FileOpenReaderParams{Path: d.source})
			assert.True(t, err != nil || got.String() == newText)
			return err
		},
		"copy out": func() error { return s.CopyOut(s.Ctx, d.directory, t.TempDir(), nil) },
		"search": func() error {
			found, err := s.FileSearch(s.Ctx, &eipv1.FileSearchParams{Root: d.directory, Query: "the last", Mode: eipv1.SearchMode_LITERAL, MaxLineLength: 80})
			assert.True(t, err != nil || len(found.GetMatches()) == len(names(t, d.directory)), "a search has left files out: %v", found)
			return err
		},
		"list": func() error {
			listed, err := s.FileList(s.Ctx, &eipv1.FileListParams{Path: d.directory})
			assert.True(t, err != nil || len(listed.GetEntries()) == len(names(t, d.directory)))
			return err
		},
		"watch": func() error {
			watcher, err := s.Watch(s.Ctx, &eipv1.WatchOpenParams{Path: d.directory})
			if err == nil {
				err = watcher.Close()
			}
			return err
		},
		"Session": func() error {
			opened, err := s.Daemon.OpenSession(s.Ctx, client.SessionOptions{})
			if err == nil {
				err = opened.Close(s.Ctx)
			}
			return err
		},
	}
}

// Each call runs out of descriptors at its first, at its second, and so on.
func TestWithoutDescriptorsCallsFailClearlyAndLoseNothing(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"daemon", "worker"} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			config := harness.Config{Carrier: harness.Stdio, Extensions: true}
			if victim == "worker" {
				config = starvable()
			}
			s, nap := harness.Open(t, config), harness.NewNap()
			d, pid, failures := newDesk(t, s.Workspace), s.Cmd.Process.Pid, 0
			if victim == "worker" {
				pid = workerOf(t, s)
			}
			s.Spawn(t, harness.Sh(string(nap)))
			check := func(what string, err error) {
				if err != nil {
					failures++
					assertFails(t, what, err, noDescriptors+"|run out of .*descriptors", shortages...)
				}
			}
			for room := range 10 {
				for name, use := range uses(t, s, d) {
					feed := starve(t, pid, room)
					check(fmt.Sprint(name, " with ", room), use())
					feed()
				}
				for _, w := range writes {
					feed := starve(t, pid, room)
					err := d.do(s, w)
					feed()
					check(fmt.Sprint(w.name, " with ", room), err)
					assert.Equal(t, err == nil, d.isNew(t, w), "%s with %d: %v", w.name, room, err)
					d.reset(t, w)
				}
			}
			require.NotZero(t, failures)

			d.requireAllWork(t, s)
			for name, use := range uses(t, s, d) {
				require.NoError(t, use(), name)
			}
			require.Equal(t, 1, nap.Count())
		})
	}
}

func TestWithoutDescriptorsNoSessionIsHalfConfined(t *testing.T) {
	t.Parallel()
	harness.NeedNamespaces(t)
	p := pen.New(t)
	daemon := harness.Start(t, p.Around(t, harness.Config{
		Carrier: harness.Stdio, Version: eipv1.Version_EIP_0_4, Env: []string{"A13N_ENVD_EGRESS_ENABLED=true"},
		JSON: `{"confinement": {"limits": {"process_count": 50}}}`,
	}))
	ctx, pid := harness.Context(t), daemon.Cmd.Process.Pid
	nowhere := &eipv1.EgressDestinations{Mode: &eipv1.EgressDestinations_Allowlist{Allowlist: new(eipv1.AllowedDestinations)}}
	controlled := &eipv1.SessionConfiguration{Egress: &eipv1.EgressPolicy{Destinations: nowhere}, EgressMode: eipv1.EgressMode_CONTROLLED}
	for room, done := 0, false; !done; room++ {
		require.Less(t, room, 64)
		feed := starve(t, pid, room)
		s, openErr := daemon.OpenSession(ctx, client.SessionOptions{Configuration: controlled})
		err := openErr
		if err == nil {
			_, err = s.ShellExec(ctx, &eipv1.ShellExecParams{Request: harness.Sh("true")})
		}
		feed()
		if done = err == nil; !done {
			assertFails(t, fmt.Sprint("with ", room), err, noDescriptors, shortages...)
		}
		if openErr == nil {
			require.NoError(t, s.Close(ctx))
		}
		require.Empty(t, procfs.Descendants(pid))
		require.Empty(t, p.Holds("a13n-envd-*"))
	}
}

func TestAListenerOutOfDescriptorsAcceptsAgainLater(t *testing.T) {
	t.Parallel()
	harness.Over(t, []harness.Carrier{harness.HTTP, harness.GRPC}, func(t *testing.T) {
		server := harness.Serve(t, harness.Config{})
		feed, connected := starve(t, server.Cmd.Process.Pid, 0), make(chan error, 1)
		go func() {
			device, err := server.TryConnect(harness.Context(t), client.Options{})
			if err == nil {
				err = device.Close()
			}
			connected <- err
		}()
		harness.Until(t, "the daemon logs the cause", func() bool { return strings.Contains(server.Log.String(), noDescriptors) })
		feed()
		require.NoError(t, <-connected)
	})
}

func TestADaemonOutOfDescriptorsStillEndsWhatADeadWorkerLeft(t *testing.T) {
	t.Parallel()
	s, nap := harness.Open(t, harness.Config{Carrier: harness.Stdio}), harness.NewNap()
	worker := workerOf(t, s)
	s.Spawn(t, harness.Sh(string(nap)))
	nap.Await(t, 1)
	feed := starve(t, s.Cmd.Process.Pid, 0)
	require.NoError(t, unix.Kill(worker, unix.SIGKILL))
	harness.Until(t, "the daemon logs the cause", func() bool { return strings.Contains(s.Log.String(), noDescriptors) })
	feed()
	nap.Await(t, 0)
}

// A worker with no descriptor cannot look for a child that has left the group.
func TestAKillThatCannotFinishSaysThatCleanupFailed(t *testing.T) {
	t.Parallel()
	s, nap := harness.Open(t, starvable()), harness.NewNap()
	worker := workerOf(t, s)
	process := s.Spawn(t, harness.Sh("setsid "+string(nap)+" & wait"))
	nap.Await(t, 1)
	feed := starve(t, worker, 0)
	_, err := s.ProcessKill(s.Ctx, &eipv1.ProcessKillParams{Handle: process.GetHandle()})
	feed()
	require.Equal(t, eipv1.ErrorType_CLEANUP_FAILED.String(), wire.TypeOf(err).String(), err)
	found, err := s.ProcessInspect(s.Ctx, &eipv1.ProcessInspectParams{Handle: process.GetHandle()})
	require.NoError(t, err)
	require.Equal(t, eipv1.Cleanup_FAILED, found.GetProcess().GetStatus().GetCleanup())
	require.Equal(t, 1, nap.Count())

	require.NoError(t, s.Close(s.Ctx))
	require.Zero(t, nap.Count())
}

// The limit covers the daemon and its workers too, as a container's does.
func TestWithoutPIDsCallsFailClearlyAndSessionsLive(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"ALLOW_SUDO=true", "ALLOW_SUDO=false", "EGRESS_MODE=deny"} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			harness.NeedNamespaces(t)
			p, nap := pen.New(t), harness.NewNap()
			s := harness.Open(t, p.Around(t, harness.Config{Carrier: harness.Stdio, Extensions: true, Env: []string{"A13N_ENVD_" + setting}}))
			d, running := newDesk(t, s.Workspace), s.Spawn(t, harness.Sh("exec "+string(nap)))
			nap.Await(t, 1)
			d.requireAllWork(t, s)

			require.True(t, p.LimitProcesses(1))
			for range 20 {
				_, err := s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: harness.Sh("true")})
				assertFails(t, "shell.exec", err, "limit on processes", eipv1.ErrorType_COMMAND_START_FAILED)
				_, err = s.Daemon.OpenSession(s.Ctx, client.SessionOptions{})
				assertFails(t, "session.open", err, "limit on processes", eipv1.ErrorType_BUSY)
			}
			d.requireAllWork(t, s)
			_, err := s.ProcessKill(s.Ctx, &eipv1.ProcessKillParams{Handle: running.GetHandle()})
			require.NoError(t, err)
			require.Zero(t, nap.Count())

			// With room for a process and none for its threads, a worker dies of it.
			require.True(t, p.LimitProcesses(p.Processes()+1))
			_, err = s.Daemon.OpenSession(s.Ctx, client.SessionOptions{})
			assertFails(t, "session.open", err, "limit on processes", eipv1.ErrorType_BUSY)

			require.True(t, p.LimitProcesses(1000))
			require.Equal(t, "back\n", s.Sh(t, "echo back"))
			require.Equal(t, "back\n", s.Daemon.Open(t).Sh(t, "echo back"))
			require.NoError(t, s.Daemon.Close())
			s.Log.CutFrom("runtime") // the last words of that worker
		})
	}
}
