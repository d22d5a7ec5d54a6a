package process

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/worker/internal/process/filter"
	"a13n-sandbox/session/worker/internal/process/fork"
)

// A child is a started process and the worker's ends of its pipes.
type child struct {
	pid    int
	keeper *fork.Keeper // nil without a terminal
	// stdio are the files that it started with.
	stdio  [3]filter.File
	cgroup *commandCgroup
	stdin  *os.File // nil when the command reads /dev/null
	stdout *os.File
	stderr *os.File // nil on a terminal
}

// spawn starts path as the leader of a process group in a new session, and calls
// exited from the reaper.
func (s *Service) spawn(path string, p *plan, exited func(unix.WaitStatus)) (*child, error) {
	if s.setup.GetLimits().GetSession().GetProcessCount() > 0 {
		s.entering.Lock()
		defer s.entering.Unlock()
	}
	cgroup, err := s.startCgroup(p.cgroup)
	if err != nil {
		return nil, err
	}
	var pipes pipeSet
	defer pipes.closeChildEnds()
	c := &child{cgroup: cgroup}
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
		attr := &syscall.ProcAttr{Dir: p.dir, Env: p.env, Files: []uintptr{stdin, stdout, stderr}, Sys: &syscall.SysProcAttr{Setsid: true}}
		if p.terminal != nil {
			attr.Env = withKnownTerm(p.env)
		}
		err = s.forkExec(c, p.terminal != nil, path, p.argv, attr, func(_ int, status unix.WaitStatus) {
			if !status.Stopped() {
				exited(status)
			}
		})
	}
	if cgroup != nil {
		cgroup.closeJoinFiles()
	}
	if err != nil {
		pipes.closeOurEnds()
		c.keeper.Close()
		_, _ = cgroup.end(false)
		return nil, wire.Errorf(eipv1.ErrorType_COMMAND_START_FAILED, "cannot start %q: %v%s", path, err, startRemedy(err))
	}
	pipes.adoptOurEnds()
	c.stdio = [3]filter.File{filter.FileOf(stdin), filter.FileOf(stdout), filter.FileOf(stderr)}
	return c, nil
}

// forkExec sets the pid and the keeper of c.
func (s *Service) forkExec(c *child, onTerminal bool, path string, argv []string, attr *syscall.ProcAttr, changed func(int, unix.WaitStatus)) (err error) {
	defer s.rank.raise()()
	var joinFiles []*os.File
	if c.cgroup != nil {
		joinFiles = c.cgroup.joinFiles
	} else if !onTerminal {
		c.pid, err = s.reaper.Spawn(path, argv, attr, changed)
		return err
	}
	var executed func() error
	c.pid, err = s.reaper.SpawnWith(func() (pid int, err error) {
		if onTerminal {
			pid, c.keeper, executed, err = fork.ExecOnTerminal(joinFiles, path, argv, attr)
		} else {
			pid, executed, err = fork.Exec(joinFiles, path, argv, attr)
		}
		return pid, err
	}, changed)
	if err != nil {
		return err
	}
	return executed()
}

// startRemedy explains those errors of execve whose standard message is misleading.
func startRemedy(err error) string {
	switch {
	case errors.Is(err, unix.ENOENT):
		return " (the file exists, so its interpreter is missing, or its #! line ends in CRLF)"
	case errors.Is(err, unix.ENOEXEC):
		return " (a script needs a #! line)"
	case errors.Is(err, unix.EAGAIN):
		return " (the limit on processes is reached)"
	case errors.Is(err, unix.EBADF): // from moving a descriptor to a number above the limit
		return " (too many open files)"
	case errors.Is(err, unix.E2BIG):
		return " (Linux takes under 128 KiB in one argument or variable, and a quarter of the stack limit in all: usually 2 MiB)"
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

// A pendingEnd is the worker's end of a pipe. It becomes an os.File only after the fork, so that this does not delay the command's start.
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
