package process

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/cgroup"
)

// A child is a started process and the worker's ends of its pipes.
type child struct {
	pid    int
	cell   *cell
	stdin  *os.File // nil when the command reads /dev/null
	stdout *os.File
	stderr *os.File // nil on a terminal
}

// spawn starts path as the leader of a new session and process group, and calls
// exited from the reaper.
func (s *Service) spawn(path string, p *plan, exited func(unix.WaitStatus)) (*child, error) {
	if s.setup.GetLimits().GetSession().GetProcessCount() > 0 {
		s.entering.Lock()
		defer s.entering.Unlock()
	}
	cell, err := s.openCell(p.cgroup)
	if err != nil {
		return nil, err
	}
	var pipes pipeSet
	defer pipes.closeChildEnds()
	c := &child{cell: cell}
	var stdin, stdout, stderr uintptr
	if p.terminal != nil {
		stdin = pipes.openTerminal(p.terminal, &c.stdin, &c.stdout)
		stdout, stderr = stdin, stdin
	} else {
		// Unlike an empty pipe, /dev/null tells tools such as ripgrep that no input is meant.
		if stdin = s.devNull.Fd(); p.keepStdinOpen || len(p.initialStdin) > 0 {
			stdin = pipes.open(writeEnd, &c.stdin)
		}
		stdout, stderr = pipes.open(readEnd, &c.stdout), pipes.open(readEnd, &c.stderr)
	}

	if err = pipes.err; err == nil {
		attr := &syscall.ProcAttr{Dir: p.dir, Env: p.env, Files: []uintptr{stdin, stdout, stderr}, Sys: &syscall.SysProcAttr{Setsid: true, Setctty: p.terminal != nil}}
		c.pid, err = s.forkExec(cell, path, p.argv, attr, func(_ int, status unix.WaitStatus) {
			if !status.Stopped() {
				exited(status)
			}
		})
	}
	if cell != nil {
		cell.closeDoors()
	}
	if err != nil {
		pipes.closeOurEnds()
		_, _ = cell.end(false)
		return nil, wire.Errorf(eipv1.ErrorType_COMMAND_START_FAILED, "cannot start %q: %v%s", path, err, startRemedy(err))
	}
	pipes.adoptOurEnds()
	return c, nil
}

func (s *Service) forkExec(cell *cell, path string, argv []string, attr *syscall.ProcAttr, changed func(int, unix.WaitStatus)) (int, error) {
	if cell == nil {
		return s.reaper.Spawn(path, argv, attr, changed)
	}
	var executed func() error
	pid, err := s.reaper.SpawnWith(func() (pid int, err error) {
		pid, executed, err = cgroup.ForkExec(cell.doors, path, argv, attr)
		return pid, err
	}, changed)
	if err != nil {
		return 0, err
	}
	return pid, executed()
}

// startRemedy explains the errors of execve whose own words mislead.
func startRemedy(err error) string {
	switch {
	case errors.Is(err, unix.ENOENT):
		return " (the file exists, so its interpreter is missing, or its #! line ends in CRLF)"
	case errors.Is(err, unix.ENOEXEC):
		return " (a script needs a #! line)"
	case errors.Is(err, unix.EAGAIN):
		return " (the limit on processes is reached)"
	case errors.Is(err, unix.EBADF): // of moving a descriptor past the limit
		return " (too many open files)"
	case errors.Is(err, unix.ENOMEM):
		return " (a limit on memory may be too low to start it)"
	default:
		return ""
	}
}

const readEnd, writeEnd = 0, 1

// A pipeSet opens a command's pipes, and keeps the first error.
type pipeSet struct {
	ours   []pendingEnd
	theirs []int
	err    error
}

// A pendingEnd becomes a File only after the fork, when the command no longer waits for it.
type pendingEnd struct {
	fd   int
	file **os.File
}

// open returns the child's end of a new pipe. adoptOurEnds puts the other in ours.
func (s *pipeSet) open(ourEnd int, ours **os.File) uintptr {
	var ends [2]int
	if s.err == nil {
		s.err = unix.Pipe2(ends[:], unix.O_CLOEXEC)
	}
	if s.err != nil {
		return 0
	}
	_, s.err = unix.FcntlInt(uintptr(ends[ourEnd]), unix.F_SETFL, unix.O_NONBLOCK)
	s.ours, s.theirs = append(s.ours, pendingEnd{ends[ourEnd], ours}), append(s.theirs, ends[1-ourEnd])
	return uintptr(ends[1-ourEnd])
}

func (s *pipeSet) adoptOurEnds() {
	for _, end := range s.ours {
		*end.file = os.NewFile(uintptr(end.fd), "pipe")
	}
}

func (s *pipeSet) closeChildEnds() {
	for _, fd := range s.theirs {
		_ = unix.Close(fd)
	}
}

func (s *pipeSet) closeOurEnds() {
	for _, end := range s.ours {
		_ = unix.Close(end.fd)
	}
}
