package proctree

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A shell leads its own group, and is left unreaped until the test ends.
type shell struct {
	pid int
	in  io.Writer
	out *bufio.Reader
}

func startShell(t *testing.T, script string) shell {
	t.Helper()
	cmd := exec.Command("/bin/sh", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL)
		_ = cmd.Wait()
	})
	return shell{cmd.Process.Pid, in, bufio.NewReader(out)}
}

// printed returns the process whose PID the shell prints next.
func (s shell) printed(t *testing.T) Process {
	t.Helper()
	line, err := s.out.ReadString('\n')
	require.NoError(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(line))
	require.NoError(t, err)
	p, err := Read(pid)
	require.NoError(t, err)
	return p
}

func (s shell) group(table Table) (members []Process) {
	for _, p := range table {
		if p.Group == s.pid {
			members = append(members, p)
		}
	}
	return members
}

func isAlive(t *testing.T, p Process) bool {
	t.Helper()
	alive, err := p.Signal(0, nil)
	require.NoError(t, err)
	return alive
}

func TestKillFindsTheChildOfOneThatForkedAndLeftAfterTheScan(t *testing.T) {
	s := startShell(t, `read _; sleep 600 & echo $!`)
	var heir Process
	require.NoError(t, Kill(func(table Table) []Process {
		if heir.PID == 0 {
			_, err := io.WriteString(s.in, "\n")
			require.NoError(t, err)
			heir = s.printed(t)
			require.Eventually(t, func() bool { return table[s.pid].await(time.Now().Add(time.Second)) }, time.Minute, time.Millisecond)
		}
		return s.group(table)
	}, nil, time.Minute))
	require.False(t, isAlive(t, heir))
}

func TestKillEndsOnlyWhatIsPicked(t *testing.T) {
	s := startShell(t, `sleep 600 & echo $!; sleep 600 & echo $!; read _`)
	doomed, spared := s.printed(t), s.printed(t)
	require.NoError(t, Kill(func(table Table) []Process {
		return table.Below(s.pid, func(p Process) bool { return p.PID == spared.PID })
	}, nil, time.Minute))
	require.False(t, isAlive(t, doomed))
	require.True(t, isAlive(t, spared))

	earlierHolder := spared
	earlierHolder.Started--
	require.False(t, isAlive(t, earlierHolder), "a reused PID names another process")
}

func TestSignalBelowRefusesAnUnrelatedProcess(t *testing.T) {
	s, other := startShell(t, `sleep 600 & echo $!; read _`), startShell(t, `read _`)
	child := s.printed(t)
	fd, err := child.open()
	require.NoError(t, err)
	pidfd := os.NewFile(uintptr(fd), "pidfd")
	defer pidfd.Close()

	require.ErrorContains(t, SignalBelow(other.pid, pidfd, unix.SIGKILL), "not this Session's")
	require.True(t, isAlive(t, child))
	require.NoError(t, SignalBelow(os.Getpid(), pidfd, unix.SIGKILL))
	require.Eventually(t, func() bool { return hasExited(fd, time.Second) }, time.Minute, time.Millisecond)
}

func FuzzANameCannotForgeFields(f *testing.F) {
	for _, name := range []string{"", "x) S 1 1 1", "x\n) (", "\xff\u00a0"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		p, err := parseStat(7, []byte("7 ("+name+") S 2 3 4 "+strings.Join(slices.Repeat([]string{"0"}, 15), " ")+" 99 0"))
		require.NoError(t, err)
		require.Equal(t, Process{PID: 7, Parent: 2, Group: 3, Session: 4, Started: 99}, p)
	})
}
