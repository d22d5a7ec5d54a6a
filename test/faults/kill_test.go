//go:build linux

package faults

import (
	"archive/tar"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/procfs"
)

// killsPerWrite makes 80 kills of each kind. With the 40 in test/pairing, that is 200.
const killsPerWrite = 8

// A career is a series of daemons with the same directories, each of which is killed.
type career struct {
	config harness.Config
	// scratch holds the runtime directories.
	scratch string
	id      string
}

// newCareer runs each daemon alone, with a runtime directory, or else as a container's first process, with none.
func newCareer(t *testing.T, contained bool) *career {
	c := &career{scratch: harness.Directory(t)}
	c.config = harness.Config{Env: []string{"A13N_ENVD_STATE_DIR=" + filepath.Join(harness.Directory(t), "state")}}
	if !contained {
		c.scratch += "/run"
		c.config.Env = append(c.config.Env, "A13N_ENVD_RUNTIME_DIR="+c.scratch)
		return c
	}
	harness.NeedNamespaces(t)
	c.config.Env = append(c.config.Env, "A13N_ENVD_RUNTIME_DIR=", "TMPDIR="+c.scratch)
	c.config.Attributes = syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Unshareflags: unix.CLONE_NEWNS}
	c.config.Launcher = []string{"sh", "-ec", `mount -t proc proc /proc; exec "$@"`, "sh"}
	return c
}

// next starts a daemon, which must be the same Device and clear away what the last one left.
func (c *career) next(t *testing.T) *harness.Session {
	t.Helper()
	launch := harness.Prepare(t, c.config)
	device, err := client.Start(harness.Context(t), launch.Cmd, client.Options{Extensions: true})
	require.NoError(t, err)
	t.Cleanup(func() { _ = device.Close() })
	if c.id == "" {
		c.id = device.Descriptor().GetDeviceId()
	}
	require.Equal(t, c.id, device.Descriptor().GetDeviceId())
	harness.Until(t, "only this daemon has a runtime directory", func() bool {
		return len(slices.DeleteFunc(names(t, c.scratch), func(name string) bool { return name == ".a13n-envd.lock" })) == 1
	})
	return (&harness.Daemon{Launch: launch, Device: device}).Open(t)
}

// kill returns when the daemon and all of family are gone.
func kill(t *testing.T, s *harness.Session, family []procfs.Process) {
	t.Helper()
	require.NoError(t, s.Cmd.Process.Kill())
	harness.Until(t, "nothing has outlived the daemon", func() bool {
		return !slices.ContainsFunc(family, func(p procfs.Process) bool {
			commandLine, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID))
			return len(commandLine) > 0 // a zombie has none
		})
	})
	require.Error(t, s.Daemon.Device.Close())
}

func TestAKillAnywhereInAWriteLeavesTheFileWhole(t *testing.T) {
	t.Parallel()
	for name, contained := range map[string]bool{"the daemon alone": false, "with its workers": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, d, random := newCareer(t, contained), newDesk(t, harness.Directory(t)), rand.New(rand.NewPCG(1, 2))
			outcomes := map[bool]int{}
			for point := range killsPerWrite * len(writes) {
				s, w, nap := c.next(t), writes[point%len(writes)], harness.NewNap()
				s.Spawn(t, harness.Sh(fmt.Sprintf("setsid %s & exec %[1]s", nap)))
				// One whole write gives the span over which the kill may fall.
				began := time.Now()
				require.NoError(t, d.do(s, w))
				span := time.Since(began)
				require.Empty(t, d.litter(t), "the next write clears up")
				d.reset(t, w)

				family, answer := procfs.Descendants(s.Cmd.Process.Pid), make(chan error)
				go func() { answer <- d.do(s, w) }()
				time.Sleep(time.Duration(random.Float64() * float64(span)))
				kill(t, s, family)
				isNew := d.isNew(t, w)
				require.True(t, <-answer != nil || isNew, "%s was confirmed and is lost", w.name)
				require.Zero(t, nap.Count())
				if !contained {
					require.Empty(t, d.litter(t), "a worker that outlives the daemon clears up")
				}
				outcomes[isNew]++
				d.reset(t, w)
			}
			t.Logf("%d kills left the old file, and %d the new", outcomes[false], outcomes[true])
		})
	}
}

func TestAKillInTheMiddleOfAnArchiveLeavesNoPartOfAFile(t *testing.T) {
	t.Parallel()
	c, d := newCareer(t, true), newDesk(t, harness.Directory(t))
	for _, w := range writes[:2] {
		s := c.next(t)
		opened, err := s.ArchiveWrite(s.Ctx, &eipv1.ArchiveWriteParams{Path: d.directory})
		require.NoError(t, err)
		stream := tar.NewWriter(s.WriteStream(s.Ctx, opened.GetStream()))
		require.NoError(t, stream.WriteHeader(&tar.Header{Name: w.name, Mode: 0o644, Size: 64 << 20}))
		_, err = stream.Write(make([]byte, 32<<20)) // more than fits on the way
		require.NoError(t, err)

		kill(t, s, procfs.Descendants(s.Cmd.Process.Pid))
		require.False(t, d.isNew(t, w))
		s = c.next(t)
		d.requireAllWork(t, s)
		require.NoError(t, s.Daemon.Device.Close())
	}
}

// A stage file has a name only between two system calls, so this one is made again from a name that was seen.
func TestTheNextSessionToWriteThereRemovesAStageFile(t *testing.T) {
	t.Parallel()
	daemon := harness.Start(t, harness.Config{Extensions: true})
	d := newDesk(t, daemon.Workspace)
	for _, w := range slices.DeleteFunc(slices.Clone(writes), func(w write) bool { return w.creates }) {
		events, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		require.NoError(t, err)
		_, err = unix.InotifyAddWatch(events, d.directory, unix.IN_MOVED_FROM)
		require.NoError(t, err)
		s := daemon.Open(t)
		require.NoError(t, d.do(s, w))
		require.NoError(t, s.Close(s.Ctx))
		event := make([]byte, 4096)
		n, err := unix.Read(events, event)
		require.NoError(t, err)
		require.NoError(t, unix.Close(events))

		d.reset(t, w)
		daemon.Write(t, strings.TrimRight(string(event[unix.SizeofInotifyEvent:n]), "\x00"), newText)
		require.Len(t, d.litter(t), 1)
		require.NoError(t, d.do(daemon.Open(t), w))
		require.Empty(t, d.litter(t), w.name)
	}
}
