package proctree

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Selector picks processes from a fresh Table.
type Selector func(Table) []Process

// An Escalator has someone with more privilege send a signal. It owns pidfd.
type Escalator func(pidfd *os.File, signal unix.Signal) error

// ErrSurvivors means that some process outlasted the time given to Kill.
var ErrSurvivors = errors.New("some processes would not die")

// Kill repeatedly scans and kills what pick selects, until every selected process was already dead before the scan. escalate may be nil.
func Kill(pick Selector, escalate Escalator, patience time.Duration) error {
	deadline := time.Now().Add(patience)
	type identity struct {
		pid     int
		started uint64
	}
	dead := map[identity]bool{}
	for overdue := false; ; overdue = time.Now().After(deadline) {
		table, err := Scan()
		if err != nil {
			return err
		}
		var (
			victims []Process
			refusal error
			settled = true
		)
		for _, p := range pick(table) {
			if dead[identity{p.PID, p.Started}] {
				continue
			}
			// Even one that is dead by now may have forked since the scan.
			settled = false
			if alive, err := p.Signal(unix.SIGKILL, escalate); alive || err != nil {
				victims, refusal = append(victims, p), cmp.Or(refusal, err)
			} else {
				dead[identity{p.PID, p.Started}] = true
			}
		}
		switch {
		case settled:
			return nil
		case overdue && refusal != nil:
			return fmt.Errorf("%w: %w", ErrSurvivors, refusal)
		case overdue:
			return ErrSurvivors
		}
		for _, p := range victims {
			dead[identity{p.PID, p.Started}] = p.await(deadline)
		}
	}
}

// Signal sends signal to p, through escalate if this process may not. It
// reports whether p was still alive.
func (p Process) Signal(signal unix.Signal, escalate Escalator) (alive bool, err error) {
	pidfd, err := p.open()
	if isGone(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if hasExited(pidfd, 0) {
		return false, unix.Close(pidfd)
	}
	err = unix.PidfdSendSignal(pidfd, signal, nil, 0)
	if errors.Is(err, unix.EPERM) && escalate != nil {
		return true, escalate(os.NewFile(uintptr(pidfd), "pidfd"), signal)
	}
	_ = unix.Close(pidfd)
	if isGone(err) {
		return false, nil
	}
	return true, err
}

// open returns a pidfd for p itself, not for a later holder of its PID.
func (p Process) open() (int, error) {
	pidfd, err := unix.PidfdOpen(p.PID, 0)
	if errors.Is(err, unix.EINVAL) {
		return -1, unix.ESRCH // the PID now names a thread, or is being freed
	} else if err != nil {
		return -1, err
	}
	now, err := Read(p.PID)
	if err == nil && now.Started != p.Started {
		err = unix.ESRCH
	}
	if err != nil {
		_ = unix.Close(pidfd)
		return -1, err
	}
	return pidfd, nil
}

func (p Process) await(deadline time.Time) (exited bool) {
	pidfd, err := p.open()
	if err != nil {
		return isGone(err)
	}
	defer unix.Close(pidfd)
	return hasExited(pidfd, time.Until(deadline))
}

func hasExited(pidfd int, wait time.Duration) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(max(wait, 0).Milliseconds()))
	return n > 0
}

// SignalBelow sends signal to the process that pidfd names, provided that it
// descends from ancestor. The pidfd may come from another PID namespace.
func SignalBelow(ancestor int, pidfd *os.File, signal unix.Signal) error {
	fd := int(pidfd.Fd())
	pid, err := pidOf(fd)
	if err != nil {
		return err
	}
	// If the PID is reused during the check, the pidfd's process is dead, and the signal reaches no other.
	if !descends(pid, ancestor) {
		if hasExited(fd, 0) {
			return nil
		}
		return errors.New("the process is not this Session's")
	}
	if err := unix.PidfdSendSignal(fd, signal, nil, 0); !isGone(err) {
		return err
	}
	return nil
}

func pidOf(pidfd int) (int, error) {
	info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(pidfd))
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(info)) {
		if pid, ok := strings.CutPrefix(line, "Pid:"); ok {
			return strconv.Atoi(strings.TrimSpace(pid))
		}
	}
	return 0, fmt.Errorf("descriptor %d is no pidfd", pidfd)
}
