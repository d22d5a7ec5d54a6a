//go:build linux

package native

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// endPause is how long a wait for a process goes on before it looks at its context.
	endPause = 100 * time.Millisecond
	// lockPatience is for a launcher whose maker was killed before it could note it. Such a one exits by itself.
	lockPatience = 10 * time.Second
	lockPause    = 5 * time.Millisecond
)

var errOutOfSight = errors.New("its daemon runs where this command cannot see it, as in another PID namespace or on another machine: use it from there")

// A process names one for good. Another may get its PID, but not in the same tick of the same boot.
type process struct {
	PID     int    `json:"pid"`
	Started string `json:"started"`
	Boot    string `json:"boot"`
}

func identify(pid int) (process, error) {
	const startedField = 19 // counted from the one after the name
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return process{}, err
	}
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startedField {
		return process{}, fmt.Errorf("/proc/%d/stat is too short", pid)
	}
	boot, err := bootID()
	return process{pid, fields[startedField], boot}, err
}

// reap waits for a daemon's end. Wait alone would hold a thread meanwhile, and would return when this process freezes the daemon as its tracer.
func reap(daemon *exec.Cmd) {
	if pidfd, err := unix.PidfdOpen(daemon.Process.Pid, 0); err == nil {
		_ = unix.SetNonblock(pidfd, true) // or else Read fails at once
		file := os.NewFile(uintptr(pidfd), "pidfd")
		defer file.Close()
		raw, _ := file.SyscallConn() // fails only for nil
		_ = raw.Read(func(uintptr) bool {
			ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
			return ended > 0
		})
	}
	_ = daemon.Wait() // its log says how it ended
}

func bootID() (string, error) {
	text, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(text)), err
}

// claim locks the empty process file. The launcher inherits it, so the lock lasts exactly as long as the daemon.
func (g generation) claim() (*os.File, error) {
	file, err := os.OpenFile(g.path(processName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err == nil {
		err = file.Truncate(0)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", file.Name(), err), file.Close())
	}
	return file, nil
}

// isRunning only asks about the lock, so it never stands in a start's way.
func (g generation) isRunning() bool {
	file, err := os.Open(g.path(processName))
	if err != nil {
		return false
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

// openDaemon returns a pidfd, which the caller closes, or -1 if the process that was last started is not there.
func (g generation) openDaemon() (pidfd, pid int, _ error) {
	var noted process
	if text, _ := os.ReadFile(g.path(processName)); json.Unmarshal(text, &noted) != nil {
		return -1, 0, nil //nolint:nilerr // none was started, or the lock tells
	}
	pidfd, err := unix.PidfdOpen(noted.PID, 0)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) { // the last two: a thread has the number now
		return -1, 0, nil
	} else if err != nil {
		return -1, 0, os.NewSyscallError("pidfd_open", err)
	}
	// Compared after it is opened, so that what was compared is what gets the signal.
	if now, _ := identify(noted.PID); now != noted {
		return -1, 0, unix.Close(pidfd)
	}
	return pidfd, noted.PID, nil
}

// end returns once every process of the generation has gone, and its cgroup. The first of a PID namespace ends last.
func (g generation) end(ctx context.Context) error {
	pidfd, pid, err := g.openDaemon()
	if err != nil {
		return err
	} else if pidfd >= 0 {
		defer unix.Close(pidfd)
		// Whoever drops an overlay's last mount waits for a sync of the whole file system under it.
		if root, err := unix.Open(fmt.Sprintf("/proc/%d/root", pid), unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
			defer closeInBackground(root)
		}
		if err := kill(ctx, pidfd); err != nil {
			return err
		}
	}
	for deadline := time.Now().Add(lockPatience); g.isRunning(); time.Sleep(lockPause) {
		if time.Now().After(deadline) {
			return errOutOfSight
		}
	}
	return g.removeCgroup()
}

func kill(ctx context.Context, pidfd int) error {
	if err := unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("end its daemon: %w", err)
	}
	return awaitEnd(ctx, pidfd, endPause)
}

// awaitEnd looks at ctx after each pause.
func awaitEnd(ctx context.Context, pidfd int, pause time.Duration) error {
	for {
		ended, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(pause.Milliseconds()))
		switch {
		case ended > 0:
			return nil
		case err != nil && !errors.Is(err, unix.EINTR):
			return os.NewSyscallError("poll", err)
		case ctx.Err() != nil:
			return fmt.Errorf("wait for its processes to end: %w", context.Cause(ctx))
		}
	}
}

// closeInBackground leaves the last close of fd to a thread of the kernel's, by sending it to a socket that
// only that same message refers to. If any step fails, the close is this process's, and only takes longer.
func closeInBackground(fd int) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		_ = unix.Close(fd)
		return
	}
	_ = unix.Sendmsg(ends[0], []byte{0}, unix.UnixRights(fd, ends[1]), nil, unix.MSG_DONTWAIT)
	// In this order: closing a socket is what starts the kernel's collector.
	for _, open := range []int{fd, ends[1], ends[0]} {
		_ = unix.Close(open)
	}
}
