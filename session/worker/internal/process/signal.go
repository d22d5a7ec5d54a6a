package process

import (
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"a13n-sandbox/session/internal/proctree"
)

// killPatience is how long killed processes get to be gone.
const killPatience = 2 * time.Second

// A signaller signals a command's processes, including those that became root.
// A kill of a group reports success even if it may not signal some member, so each member is checked.
type signaller struct{ escalate proctree.Escalator }

// signalGroup sends signal once to each member of leader's group.
func (s signaller) signalGroup(leader int, signal unix.Signal) error {
	if err := unix.Kill(-leader, signal); errors.Is(err, unix.ESRCH) {
		return nil
	}
	table, err := proctree.Scan()
	for _, p := range group(leader)(table) {
		if errors.Is(unix.Kill(p.PID, 0), unix.EPERM) {
			_, signalErr := p.Signal(signal, s.escalate)
			err = errors.Join(err, signalErr)
		}
	}
	return err
}

// killGroup kills what is left of leader's group. A process that has left the group is deliberately spared.
func (s signaller) killGroup(leader int) error {
	// A kill of a group cannot miss a concurrent fork, as a scan of /proc can.
	if err := unix.Kill(-leader, unix.SIGKILL); errors.Is(err, unix.ESRCH) || awaitGroups(leader) {
		return nil
	}
	return proctree.Kill(group(leader), s.escalate, killPatience)
}

// awaitGroups gives killed groups a moment to be reaped, and reports whether all are gone.
// That spares a scan of /proc, whose cost grows with every process on the machine.
func awaitGroups(leaders ...int) bool {
	const firstPause, lastPause = 100 * time.Microsecond, 100 * time.Millisecond
	for pause := firstPause; len(leaders) > 0; {
		switch err := unix.Kill(-leaders[0], 0); {
		case errors.Is(err, unix.ESRCH):
			leaders = leaders[1:]
		case err != nil, pause > lastPause: // what is left is root's, or is not being reaped
			return false
		default:
			time.Sleep(pause)
			pause *= 2
		}
	}
	return true
}

// killFamily kills leader and every process that family can trace to its session.
func (s signaller) killFamily(leader, session int) error {
	pick := family(session)
	// Record the family first, while the parents are still alive. Then kill the whole group at once, so that no shell goes on to its next command.
	if table, err := proctree.Scan(); err == nil {
		pick(table)
	}
	_ = unix.Kill(-leader, unix.SIGKILL)
	return proctree.Kill(pick, s.escalate, killPatience)
}

// killEverything kills every descendant of the worker.
// A scan can miss a process that keeps forking and exiting, so it repeats until childless, which asks the kernel.
func (s signaller) killEverything(childless func() bool) error {
	for deadline := time.Now().Add(killPatience); !childless(); time.Sleep(time.Millisecond) {
		if err := proctree.Kill(descendants, s.escalate, time.Until(deadline)); err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return proctree.ErrSurvivors
		}
	}
	return nil
}

func descendants(table proctree.Table) []proctree.Process { return table.Descendants(os.Getpid()) }

func group(leader int) proctree.Selector {
	return func(table proctree.Table) []proctree.Process {
		return slices.DeleteFunc(descendants(table), func(p proctree.Process) bool { return p.Group != leader })
	}
}

// family selects the members of a session, and their descendants.
// It remembers the sessions that those have made, so that it still finds them once they are orphans.
func family(session int) proctree.Selector {
	sessions := map[int]bool{session: true}
	return func(table proctree.Table) (members []proctree.Process) {
		for _, p := range descendants(table) {
			if sessions[p.Session] || sessions[table[p.Parent].Session] {
				sessions[p.Session] = true
				members = append(members, p)
			}
		}
		return members
	}
}
